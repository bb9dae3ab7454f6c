"""From a Keras model to a `Network`: batch norm, activations and normalisation folded in."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from edgecls_export.graph.gates import as_gate, product
from edgecls_export.graph.network import Function, Linear, Network, PixelScale, Step
from edgecls_export.graph.pointwise import per_channel
from edgecls_train.architectures.calls import Call, unroll
from edgecls_train.backend import keras, layers, tf
from edgecls_train.defects.scoring import PatchScores
from edgecls_train.rejection import Detector

_FUSABLE_ACTIVATIONS = {keras.activations.relu: tf.nn.relu, keras.activations.relu6: tf.nn.relu6}
_FIXED_RANGE = (keras.activations.sigmoid, keras.activations.softmax)  # which engines decide
_MOVE_VALUES = (
    layers.Cropping2D,
    layers.Flatten,
    layers.MaxPooling2D,
    layers.Reshape,
    layers.Softmax,
    layers.ZeroPadding2D,
)
_KEEP_CHANNELS = (layers.GlobalAveragePooling2D, layers.MaxPooling2D, layers.ZeroPadding2D)


def fuse(model: keras.Model, detector: Detector | None = None, gated: bool = False) -> Network:
    """A network that computes what `model` does at inference, whose first layer normalises.

    With `gated`, it has the form that suits int8, which has more steps.
    """
    normalization, *body = unroll(model)
    readers = Counter(source for call in body for source in call.sources)
    steps = [Step(name=normalization.layer.name, sources=[], function=normalization.layer)]
    position = [0]  # of the step that gives each call's output
    for call in body:
        inputs = [position[source] for source in call.sources]
        alone = readers[call.sources[0]] == 1
        if alone and _absorb(call, steps[inputs[0]]):
            position.append(inputs[0])
            continue
        *made, last = _steps_for(call, inputs, len(steps))
        steps += made
        source = last.sources[0]
        gate = gated and (alone or made) and as_gate(last.name, last.function, steps, source)
        steps += gate or [last]
        position.append(len(steps) - 1)
    pixel_scale = _fold_normalization(normalization.layer, [call.layer for call in body], steps)
    positions = {call.name: at for call, at in zip([normalization, *body], position, strict=True)}
    return Network(steps, pixel_scale, model.input_shape[1:], positions, detector)


def _absorb(call: Call, step: Step) -> bool:
    """Make `call` part of the step before it, if an engine can run the two as one."""
    layer = call.layer
    if step.activation or step.moves_values or not step.sources:
        return False
    if (added := _added_number(call)) is not None and isinstance(step, Linear):
        step.bias = step.bias + np.float32(added)
        return True
    if isinstance(layer, layers.BatchNormalization) and isinstance(step, Linear):
        if layer.axis not in (-1, len(layer.output.shape) - 1):
            return False
        gain = (layer.gamma.numpy() if layer.scale else 1) / np.sqrt(
            layer.moving_variance.numpy() + np.float32(layer.epsilon)
        )
        beta = layer.beta.numpy() if layer.center else 0
        step.scale_outputs(gain, beta - gain * layer.moving_mean.numpy())
        return True
    if isinstance(layer, layers.ReLU) and not layer.negative_slope and not layer.threshold:
        step.activation = {None: tf.nn.relu, 6: tf.nn.relu6}.get(layer.max_value)
    if isinstance(layer, layers.Activation):
        step.activation = _FUSABLE_ACTIVATIONS.get(layer.activation)
    return step.activation is not None


def _steps_for(call: Call, inputs: list[int], position: int) -> list[Step]:
    layer = call.layer
    if isinstance(layer, layers.Activation):
        return [_activation_step(layer.name, layer.activation, inputs)]
    if isinstance(layer, layers.AveragePooling2D) and layer.padding == "valid":
        return [_pool_as_convolution(layer, inputs)]
    if (added := _added_number(call)) is not None and len(layer.output.shape) == 4:
        return [per_channel(layer.name, inputs[0], layer.output.shape[-1], 1, added)]
    if _is_gate(call):
        return [product(layer.name, *sorted(inputs))]
    if not (function := _linear_function(layer)):
        adds = isinstance(layer, layers.Add) and len({x.shape[1:] for x in layer.input}) == 1
        same = isinstance(layer, layers.Reshape) and layer.input.shape[-1] == layer.output.shape[-1]
        step = Step(
            name=layer.name,
            sources=inputs,
            function=call.run,
            moves_values=isinstance(layer, _MOVE_VALUES),
            keeps_channels=adds or same or isinstance(layer, _KEEP_CHANNELS),
            in_float=isinstance(layer, PatchScores),
        )
        return [step]
    step = Linear(
        name=layer.name,
        sources=inputs,
        function=function,
        activation=_FUSABLE_ACTIVATIONS.get(layer.activation),
        kernel=layer.kernel.numpy(),
        bias=layer.bias.numpy() if layer.use_bias else np.zeros(layer.output.shape[-1], np.float32),
        padded=getattr(layer, "padding", None) == "same" and max(layer.kernel_size) > 1,
        depthwise=isinstance(layer, layers.DepthwiseConv2D),
    )
    if step.activation or layer.activation is keras.activations.linear:
        return [step]
    name = f"{layer.name}_{layer.activation.__name__}"
    return [step, _activation_step(name, layer.activation, [position])]


def _added_number(call: Call) -> float | None:
    """The 3 of `x + 3`, with which a hard sigmoid starts."""
    numbers = [each for each in keras.tree.flatten(call.arguments) if isinstance(each, int | float)]
    return numbers[0] if type(call.layer).__name__ == "Add" and len(numbers) == 1 else None


def _is_gate(call: Call) -> bool:
    if type(call.layer).__name__ != "Multiply" or len(set(call.sources)) != 2:
        return False
    shapes = {(len(x.shape), x.shape[-1]) for x in call.layer.input}
    return len(call.layer.input) == 2 and len(shapes) == 1


def _pool_as_convolution(layer: Any, sources: list[int]) -> Linear:
    """An int8 average pool must keep its input's scale, which is far too coarse for a mean."""
    channels = layer.output.shape[-1]
    return Linear(
        name=layer.name,
        sources=sources,
        function=partial(tf.nn.depthwise_conv2d, strides=[1, *layer.strides, 1], padding="VALID"),
        kernel=np.full((*layer.pool_size, channels, 1), 1 / np.prod(layer.pool_size), np.float32),
        bias=np.zeros(channels, np.float32),
        padded=False,
        depthwise=True,
    )


def _activation_step(name: str, function: Function, sources: list[int]) -> Step:
    return Step(
        name=name, sources=sources, function=function, moves_values=function in _FIXED_RANGE
    )


def _linear_function(layer: Any) -> Function | None:
    """None for all but plain convolutions and dense layers."""
    if type(layer) is layers.Dense:
        return tf.matmul
    convolve = {layers.Conv2D: tf.nn.conv2d, layers.DepthwiseConv2D: tf.nn.depthwise_conv2d}
    if type(layer) not in convolve or max(*layer.dilation_rate, getattr(layer, "groups", 1)) > 1:
        return None
    return partial(
        convolve[type(layer)], strides=[1, *layer.strides, 1], padding=layer.padding.upper()
    )


def _fold_normalization(
    normalization: keras.Layer, body: list[keras.Layer], steps: list[Step]
) -> PixelScale:
    """Move as much of a constant normalisation into the first weights as stays exact.

    The scale always can. The offset can unless the layer pads with zeros, which would come to
    mean black. Then one whole offset for all channels is still free, as the input's zero point.
    """
    leading = next(i for i, step in enumerate(steps) if i and not step.moves_values)
    first, before = steps[leading], body[: leading - 1]
    if not (
        isinstance(normalization, layers.Rescaling)
        and np.all(normalization.scale)
        and isinstance(first, Linear)
        and all(min(step.sources) >= leading for step in steps[leading + 1 :])
        and all(isinstance(layer, layers.Flatten | layers.ZeroPadding2D) for layer in before)
    ):
        return PixelScale(1.0, 0)
    kernel = first.kernel
    # A dense layer's inputs run through the channels over and over.
    scale, offset = (
        np.resize(np.asarray(each, np.float64), kernel.shape[-2])[:, None]
        for each in (normalization.scale, normalization.offset)
    )
    first.kernel = (kernel * scale * 255).astype(np.float32)
    steps[0].function = tf.identity
    if not first.padded and not any(isinstance(layer, layers.ZeroPadding2D) for layer in before):
        shift = (kernel * offset).reshape(-1, first.bias.shape[0]).sum(axis=0)
        first.bias = (first.bias + shift).astype(np.float32)
        return PixelScale(1 / 255, 0)
    centre = (-offset / scale).ravel()
    zero_point = round(centre[0])
    if 0 <= zero_point <= 255 and np.abs(centre - zero_point).max() < 1e-3:
        return PixelScale(1 / 255, zero_point)
    steps[0].function = lambda x: x - (centre / 255).astype(np.float32)
    return PixelScale(1 / 255, 0)
