"""A Keras model as one flat list of calls, however its parts are nested."""

from dataclasses import dataclass
from typing import Any

from edgecls.errors import ModelError
from edgecls_train.backend import keras, layers, tf
from edgecls_train.normalization.layer import LAYER_NAME

_IDLE = (layers.Dropout, layers.GaussianDropout, layers.GaussianNoise, layers.Identity)


@dataclass(frozen=True)
class _Output:
    position: int


@dataclass(frozen=True)
class Call:
    name: str  # its layer's, made unique
    layer: Any  # or an operation of `keras.ops`
    arguments: Any  # the positional and the named ones, with `_Output` for each tensor

    @property
    def sources(self) -> list[int]:
        """The positions of the calls that it reads. The model's input is −1."""
        return [each.position for each in keras.tree.flatten(self.arguments) if _is_output(each)]

    def run(self, *inputs: tf.Tensor) -> tf.Tensor:
        tensors = iter(inputs)
        filled = [next(tensors) if _is_output(a) else a for a in keras.tree.flatten(self.arguments)]
        positional, named = keras.tree.pack_sequence_as(self.arguments, filled)
        return self.layer.call(*positional, **named)


def unroll(model: keras.Model) -> list[Call]:
    """In the order in which they run. What only acts in training is left out."""
    calls: list[Call] = []

    def record(layer: Any, *positional: Any, **named: Any) -> Any:
        if isinstance(layer, keras.Model) and (calls or layer.name != LAYER_NAME):
            return enter(layer, positional[0])
        augments = (
            type(layer).__name__.startswith("Random") and type(layer) is not layers.RandomCrop
        )
        if augments or isinstance(layer, _IDLE):
            return positional[0]
        if any(len(node.outputs) > 1 for node in layer._inbound_nodes):
            raise ModelError(f"The layer {layer.name} has several outputs, which export cannot do.")
        named = {name: value for name, value in named.items() if name not in ("training", "mask")}
        earlier = sum(call.layer.name == layer.name for call in calls)
        calls.append(Call(f"{layer.name}#{earlier}", layer, (positional, named)))
        return _Output(len(calls) - 1)

    def enter(inner: keras.Model, inputs: Any) -> Any:
        if isinstance(inner, keras.Sequential):
            for layer in inner.layers:
                inputs = record(layer, inputs)
            return inputs
        # Keras has no public way to walk a graph.
        outputs = inner._run_through_graph(inputs, call_fn=record)
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs

    enter(model, _Output(-1))
    return calls


def _is_output(argument: object) -> bool:
    return isinstance(argument, _Output)
