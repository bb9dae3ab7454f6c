"""From a Keras model to a `Network`: batch norm, activations and normalisation folded in."""

from collections import Counter
from functools import partial

import numpy as np

from edgecls_export.network import Function, Linear, Network, PixelScale, Step
from edgecls_train.backend import keras, layers, tf

_FUSABLE_ACTIVATIONS = {keras.activations.relu: tf.nn.relu, keras.activations.relu6: tf.nn.relu6}
_MOVE_VALUES = (
    layers.Flatten,
    layers.MaxPooling2D,
    layers.Reshape,
    layers.Softmax,
    layers.ZeroPadding2D,
)
_KEEP_CHANNELS = (
    layers.Add,
    layers.GlobalAveragePooling2D,
    layers.MaxPooling2D,
    layers.ZeroPadding2D,
)


def fuse(model: keras.Model) -> Network:
    """A network that computes what `model` does at inference. It shares no weights with it."""
    _, normalization, *body = model.layers
    sources = {layer: [id(x) for x in keras.tree.flatten(layer.input)] for layer in body}
    readers = Counter(source for each in sources.values() for source in each)
    steps = [Step(name=normalization.name, sources=[], function=normalization)]
    position = {sources[body[0]][0]: 0}  # of the step that gives each Keras tensor
    for layer in body:
        inputs = [position[source] for source in sources[layer]]
        alone = readers[sources[layer][0]] == 1
        if isinstance(layer, layers.Dropout) or (alone and _absorb(layer, steps[inputs[0]])):
            position[id(layer.output)] = inputs[0]
        else:
            steps += _steps_for(layer, inputs, len(steps))
            position[id(layer.output)] = len(steps) - 1
    pixel_scale = _fold_normalization(normalization, body, steps)
    return Network(steps, pixel_scale, model.input_shape[1:])


def _absorb(layer: keras.Layer, step: Step) -> bool:
    """Make `layer` part of the step before it, if an engine can run the two as one."""
    if step.activation or step.moves_values or not step.sources:
        return False
    if isinstance(layer, layers.BatchNormalization) and isinstance(step, Linear):
        gain = layer.gamma.numpy() / np.sqrt(layer.moving_variance.numpy() + layer.epsilon)
        step.scale_outputs(gain, layer.beta.numpy() - gain * layer.moving_mean.numpy())
        return True
    if isinstance(layer, layers.ReLU) and not layer.negative_slope and not layer.threshold:
        step.activation = {None: tf.nn.relu, 6: tf.nn.relu6}.get(layer.max_value)
    return step.activation is not None


def _steps_for(layer: keras.Layer, inputs: list[int], position: int) -> list[Step]:
    if not isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D | layers.Dense):
        return [
            Step(
                name=layer.name,
                sources=inputs,
                function=tf.add if isinstance(layer, layers.Add) else layer.call,
                moves_values=isinstance(layer, _MOVE_VALUES),
                keeps_channels=isinstance(layer, _KEEP_CHANNELS),
            )
        ]
    step = Linear(
        name=layer.name,
        sources=inputs,
        function=_product(layer),
        activation=_FUSABLE_ACTIVATIONS.get(layer.activation),
        kernel=layer.kernel.numpy(),
        bias=layer.bias.numpy() if layer.use_bias else np.zeros(layer.output.shape[-1], np.float32),
        padded=getattr(layer, "padding", None) == "same" and max(layer.kernel_size) > 1,
        depthwise=isinstance(layer, layers.DepthwiseConv2D),
    )
    if step.activation or layer.activation is keras.activations.linear:
        return [step]
    # Softmax and sigmoid have a range that engines fix, so they are given none here.
    name = f"{layer.name}_{layer.activation.__name__}"
    return [step, Step(name=name, sources=[position], function=layer.activation, moves_values=True)]


def _product(layer: keras.Layer) -> Function:
    if isinstance(layer, layers.Dense):
        return tf.matmul
    convolve = tf.nn.conv2d if isinstance(layer, layers.Conv2D) else tf.nn.depthwise_conv2d
    return partial(convolve, strides=[1, *layer.strides, 1], padding=layer.padding.upper())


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
