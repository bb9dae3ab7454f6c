"""The network as it will be deployed: a list of fused steps, in float or in simulated int8."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from edgecls.arrays import Floats
from edgecls_train.backend import tf
from edgecls_train.rejection import Detector
from edgecls_train.rejection.features import pooled

Function = Callable[..., tf.Tensor]


@dataclass(eq=False, kw_only=True)
class Step:
    """What an engine runs as one operation."""

    name: str
    sources: list[int]  # the positions of earlier steps
    function: Function
    activation: Function | None = None
    moves_values: bool = False  # it needs no range of its own
    keeps_channels: bool = False  # scaling an input channel scales the same output channel
    gate: int | None = None  # the one of its `sources` that this does not hold for
    in_float: bool = False  # it never gets a range
    range: tuple[float, float] | None = None  # of its output in int8; None leaves it in float
    divisor: Floats | float = 1.0  # by which its channels are smaller than in the Keras model
    floor: float = -np.inf  # in the Keras model's units. Its readers treat all below it alike.

    def telling(self, x: tf.Tensor) -> tf.Tensor:
        """Its output, without the values that a range need not cover."""
        return tf.maximum(x, np.float32(self.floor / self.divisor)) if self.floor > -np.inf else x

    def compute(self, *inputs: tf.Tensor) -> tf.Tensor:
        return self.function(*inputs)

    def run(self, inputs: list[tf.Tensor], int8: bool) -> tf.Tensor:
        x = self.compute(*inputs)
        x = self.activation(x) if self.activation else x
        return self.rounded(x) if int8 else x

    def rounded(self, x: tf.Tensor) -> tf.Tensor:
        if self.range and not self.moves_values:
            return tf.quantization.fake_quant_with_min_max_args(x, *self.range)
        return x


@dataclass(eq=False, kw_only=True)
class Linear(Step):
    """A convolution or dense layer. `function(x, kernel)` leaves out the bias."""

    kernel: Floats
    bias: Floats
    padded: bool
    depthwise: bool

    def compute(self, *inputs: tf.Tensor) -> tf.Tensor:
        bias = self.bias
        if self.range and bias[0] and (bias == bias[0]).all():
            # The converter would quantize equal values all on the first channel's scale.
            bias = np.r_[bias[0] + np.spacing(bias[0]), bias[1:]]
        return tf.nn.bias_add(self.function(*inputs, self.kernel), bias)

    def scale_outputs(self, gain: Floats, shift: Floats) -> None:
        self.kernel = (self.kernel.reshape(-1, len(gain)) * gain).reshape(self.kernel.shape)
        self.bias = self.bias * gain + shift

    def kernel_scales(self) -> Floats:
        """The step between int8 levels for each filter, shaped to divide the kernel."""
        peaks = np.abs(self.kernel.reshape(-1, len(self.bias))).max(axis=0)
        return np.maximum(peaks / 127, 1e-30).reshape(
            self.kernel.shape[-2:] if self.depthwise else -1
        )


@dataclass(frozen=True)
class PixelScale:
    """The first step takes `(pixels − zero_point) × scale`, which a uint8 tensor gives for free."""

    scale: float
    zero_point: int

    @property
    def range(self) -> tuple[float, float]:
        return -self.zero_point * self.scale, (255 - self.zero_point) * self.scale


@dataclass(frozen=True)
class Network:
    """The first step normalises, always in float."""

    steps: list[Step]
    pixel_scale: PixelScale | None  # None for a decoder, which takes floats
    picture_shape: tuple[int, ...]
    positions: dict[str, int] = field(default_factory=dict)  # of the step for each call, by name
    detector: Detector | None = None
    # In its place, where all must be integers. These steps are numbered on from the others.
    rejection: list[Step] = field(default_factory=list)

    def copy(self) -> "Network":
        return replace(self, steps=[copy(step) for step in self.steps])

    def part(self, after: str | None, through: str | None) -> "Network":
        """From the output of the step named `after`, or from pixels, to that of `through`."""
        names = [step.name for step in self.steps]
        steps = self.steps[: names.index(through) + 1] if through else self.steps
        if after is None:
            return replace(self, steps=steps)
        start = names.index(after)
        step = steps[start]
        assert isinstance(step, Linear)
        entrance = Step(name=after, sources=[], function=tf.identity, range=step.range)
        later = [replace(s, sources=[n - start for n in s.sources]) for s in steps[start + 1 :]]
        return Network([entrance, *later], None, step.bias.shape)

    def scaled(self, pixels: tf.Tensor) -> tf.Tensor:
        assert self.pixel_scale
        centred = tf.cast(pixels, tf.float32) - self.pixel_scale.zero_point
        return centred * np.float32(self.pixel_scale.scale)

    def outputs(self, scaled: tf.Tensor, int8: bool) -> list[tf.Tensor]:
        """The scores, and then any unfamiliarity. A `detector` works in float."""
        activations = self.with_rejection.activations(scaled, int8)
        scores = activations[len(self.steps) - 1]
        if self.rejection:
            return [scores, activations[-1]]
        if not self.detector:
            return [scores]
        detector, taps = self.rescaled(self.detector)
        return [scores, detector([pooled(activations[tap]) for tap in taps])]

    @property
    def with_rejection(self) -> "Network":
        return replace(self, steps=self.steps + self.rejection, rejection=[])

    def rescaled(self, detector: Detector) -> tuple[Detector, list[int]]:
        """The detector for these steps' equalized channels, and the positions that it reads."""
        taps = [self.positions[name] for name in detector.taps]
        pairs = zip(taps, detector.members, strict=True)
        divisors = [row[row > 0] * self.steps[tap].divisor for tap, row in pairs]
        gains = (detector.gains * np.concatenate(divisors)).astype(np.float32)
        return replace(detector, gains=gains), taps

    def activations(self, scaled: tf.Tensor, int8: bool = False) -> list[tf.Tensor]:
        """Every step's output. With `int8`, each is rounded to the 256 levels of its range."""
        outputs = [self.steps[0].run([scaled], int8)]
        for step in self.steps[1:]:
            outputs.append(step.run([outputs[source] for source in step.sources], int8))
        return outputs
