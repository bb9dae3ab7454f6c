"""The two layers of any classifier whose outputs show whether a picture is familiar."""

import math

from edgecls.arrays import Floats
from edgecls_train.architectures.calls import Call, unroll
from edgecls_train.backend import keras, layers, tf
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import in_batches
from edgecls_train.fit.inference import joined_outputs

_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D)
_RESHAPES = (layers.Flatten, layers.Reshape)
_WIDEST = 4096


def pooled(x: tf.Tensor) -> tf.Tensor:
    """One value for each channel."""
    return tf.reduce_mean(x, range(1, x.shape.rank - 1)) if x.shape.rank > 2 else x


class Features:
    """`taps` name the layers, the shallow one first. Calling it gives an array for each."""

    def __init__(self, model: keras.Model, taps: list[str] | None = None) -> None:
        calls, signature = unroll(model), tf.TensorSpec((None, *model.input_shape[1:]), tf.uint8)
        names = [call.name for call in calls]
        self.taps = taps or []

        def run(pixels: tf.Tensor) -> list[tf.Tensor]:
            outputs = {-1: tf.cast(pixels, tf.float32)}
            for position, call in enumerate(calls):
                outputs[position] = call.run(*(outputs[source] for source in call.sources))
            shapes = {position: tuple(x.shape[1:]) for position, x in outputs.items()}
            self.taps = self.taps or [names[position] for position in _choose(calls, shapes)]
            return [pooled(outputs[names.index(name)]) for name in self.taps]

        self._run = tf.function(run, autograph=False).get_concrete_function(signature)
        self.count: int = sum(each.shape[-1] for each in self._run.outputs)

    def __call__(self, examples: Examples) -> list[Floats]:
        return joined_outputs(lambda pixels: self._run(tf.constant(pixels)), in_batches(examples))


def _choose(calls: list[Call], shapes: dict[int, tuple[int, ...]]) -> list[int]:
    """The shallowest and deepest that the last layers read. If that is one, an early one too."""
    classes = shapes[len(calls) - 1][-1]

    def read_by(position: int) -> set[int]:
        call, shape = calls[position], shapes[position]
        flattened = isinstance(call.layer, _RESHAPES) and shapes[call.sources[0]][-1] > 4
        if position and (shape[-1] in (1, classes) or flattened or shape[-1] > _WIDEST):
            return set().union(*map(read_by, call.sources))
        return {position}

    depths = {-1: 0}
    for position, call in enumerate(calls):
        depths[position] = 1 + max(depths[source] for source in call.sources)
    read = sorted(sorted(read_by(len(calls) - 1)), key=depths.__getitem__)
    if len(read) > 1:
        return [read[0], read[-1]]
    side = max(7, math.ceil(max(shapes[-1][:2]) / 16))
    maps = [call.sources[0] for call in calls if isinstance(call.layer, _CONVOLUTIONS)]
    maps = [position for position in maps if position < read[0] and shapes[position][-1] > 4]
    small = [position for position in maps if max(shapes[position][:-1]) <= side]
    return [*(small[:1] or maps[-1:]), *read]
