"""The network as it will be deployed: a list of fused steps, in float or in simulated int8."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgecls.results import Floats
from edgecls_train.backend import keras, tf

Function = Callable[..., tf.Tensor]


class Step(keras.Layer):
    """What an engine runs as one operation. `sources` are the positions of earlier steps."""

    def __init__(
        self, name: str, sources: Sequence[int], function: Function, moves_values: bool = False
    ) -> None:
        super().__init__(name=name)
        self.sources = tuple(sources)
        self.function = function
        self.moves_values = moves_values  # it computes nothing, so it keeps its source's range
        self.activation: Function | None = None
        self.range: tuple[float, float] | None = None  # of its output in int8; None is float
        self.built = True

    def compute(self, inputs: list[tf.Tensor], int8: bool) -> tf.Tensor:
        return self.function(*inputs)

    def run(self, inputs: list[tf.Tensor], int8: bool) -> tf.Tensor:
        x = self.compute(inputs, int8)
        x = self.activation(x) if self.activation else x
        if int8 and self.range and not self.moves_values:
            return tf.quantization.fake_quant_with_min_max_args(x, *self.range)
        return x


class Linear(Step):
    """A convolution or dense layer. `function(x, kernel)` leaves out the bias."""

    def __init__(
        self, name: str, source: int, function: Function, kernel: Floats, bias: Floats, padded: bool
    ) -> None:
        super().__init__(name, [source], function)
        self.kernel = self.add_weight(shape=kernel.shape, initializer=kernel, name="kernel")
        self.bias = self.add_weight(shape=bias.shape, initializer=bias, name="bias")
        self.padded = padded

    def compute(self, inputs: list[tf.Tensor], int8: bool) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernel)
        return tf.nn.bias_add(self.function(*inputs, kernel), tf.convert_to_tensor(self.bias))

    def scale_outputs(self, gain: Floats, shift: Floats) -> None:
        kernel = self.kernel.numpy()
        self.kernel.assign((kernel.reshape(-1, len(gain)) * gain).reshape(kernel.shape))
        self.bias.assign(self.bias.numpy() * gain + shift)


@dataclass(frozen=True)
class PixelScale:
    """The first step takes `(pixels − zero_point) × scale`, which a uint8 tensor gives for free."""

    scale: float
    zero_point: int

    @property
    def range(self) -> tuple[float, float]:
        return -self.zero_point * self.scale, (255 - self.zero_point) * self.scale


class Network(keras.Model):
    """The first step normalises, and the last makes scores from logits; neither is quantized."""

    def __init__(self, steps: list[Step], pixel_scale: PixelScale, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.steps = steps
        self.pixel_scale = pixel_scale
        self.picture_shape = shape
        self.built = True

    def activations(self, scaled: tf.Tensor, int8: bool) -> list[tf.Tensor]:
        outputs = [self.steps[0].run([scaled], int8)]
        for step in self.steps[1:]:
            outputs.append(step.run([outputs[source] for source in step.sources], int8))
        return outputs

    def scaled(self, pixels: tf.Tensor) -> tf.Tensor:
        centred = tf.cast(pixels, tf.float32) - self.pixel_scale.zero_point
        return centred * np.float32(self.pixel_scale.scale)

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        return self.activations(self.scaled(pixels), int8=True)[-1]
