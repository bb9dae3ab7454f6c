"""A detector's formula as int8 steps, all of kinds that TFLite Micro and NPUs have.

The distance is the length of what is left once the main axes are shrunk. As a difference of two
large sums, which is how the float detector has it, rounding would leave nothing of it.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from edgecls.arrays import Floats
from edgecls_export.graph.network import Function, Network, Step
from edgecls_export.graph.pointwise import across_channels, per_channel
from edgecls_export.int8.ranges import CALIBRATION_PICTURES, summaries
from edgecls_train.backend import tf
from edgecls_train.data.examples import Examples
from edgecls_train.rejection import LIMIT, Detector, synthetic

_MADE_UP = 64
_COVERED = 1.5 * LIMIT  # ranges cover the pictures that score up to this
_HIGHEST = 3 * LIMIT  # the score stops here
_MARGIN = 1.15


class _Chain:
    """Steps on tensors of one pixel. Each method adds one, and returns its position."""

    def __init__(self, first: int) -> None:
        self.first, self.steps = first, list[Step]()

    def add(self, step: Step) -> int:
        self.steps.append(step)
        return self.first + len(self.steps) - 1

    def apply(self, name: str, function: Function, *sources: int, moves: bool = False) -> int:
        return self.add(Step(name=name, sources=[*sources], function=function, moves_values=moves))

    def dense(
        self, name: str, source: int, kernel: Floats, bias: Floats | float = 0, relu: bool = False
    ) -> int:
        step = across_channels(name, source, kernel, bias)
        step.activation = tf.nn.relu if relu else None
        return self.add(step)

    def squares(self, name: str, source: int, weights: Floats, bias: float = 0) -> int:
        squared = self.apply(f"{name}_squared", tf.multiply, source, source)
        return self.dense(f"{name}_sum", squared, weights[:, None], bias)


def with_integer_rejection(network: Network, training: Examples) -> Network:
    """For a network whose own ranges are set."""
    assert network.detector
    detector, taps = network.rescaled(network.detector)
    network = replace(network, rejection=_steps(network, detector, taps))
    shape, first = network.picture_shape, len(network.steps)
    made_up = [kind(shape, _MADE_UP, 2) for kind in (synthetic.clutter, synthetic.blanks)]
    pixels = np.concatenate([*made_up, training[: CALIBRATION_PICTURES - 2 * _MADE_UP].pixels()])

    def extremes(outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        rows = [tf.reshape(x, (tf.shape(x)[0], -1)) for x in outputs[first:]]
        return [tf.stack([f(x, 1) for x in rows], 1) for f in (tf.reduce_min, tf.reduce_max)]

    examples = Examples.of(pixels, np.zeros(len(pixels), np.intp))
    batches = summaries(network.with_rejection, examples, extremes)
    lows, highs = map(np.concatenate, zip(*batches, strict=True))
    near = highs[:, -1] <= max(_COVERED, float(np.median(highs[2 * _MADE_UP :, -1])))
    steps = {step.name: step for step in network.rejection}
    for step, low, high in zip(network.rejection, lows.T, highs.T, strict=True):
        # A picture's length must be right however odd it is, or it could come out as a usual one.
        covered = slice(None) if step.name.startswith(("features", "centred")) else near
        step.range = min(_MARGIN * low[covered].min(), 0), max(_MARGIN * high[covered].max(), 1e-3)
    centred = [step for name, step in steps.items() if name.startswith("centred")]
    for step in centred:  # they are joined
        step.range = steps["centred"].range
    # Where the others stop at the ends of their ranges, the distance must still outweigh them.
    steps["residual_sum"].range = 0, _top(steps["nearest"]) + _HIGHEST
    steps["rise"].range = 0, float(np.sqrt(_HIGHEST / detector.square_weights[-1, 0]))
    steps["rise_squared"].range = 0, _top(steps["rise"]) ** 2
    for name in "distance", "rise_sum", "total":
        steps[name].range = -LIMIT / 2, _HIGHEST
    return network


def _top(step: Step) -> float:
    assert step.range
    return step.range[1]


def _steps(network: Network, detector: Detector, taps: list[int]) -> list[Step]:
    chain, parts = _Chain(len(network.steps)), []
    outputs = network.activations(tf.zeros((1, *network.picture_shape)))
    for number, (tap, row) in enumerate(zip(taps, detector.members > 0, strict=True)):
        gains, name, width = detector.gains[row], f"features_{number}", int(row.sum())
        if len(outputs[tap].shape) == 4:
            features = chain.apply(name, partial(tf.reduce_mean, axis=(1, 2), keepdims=True), tap)
        else:
            features = chain.apply(
                name, partial(tf.reshape, shape=(-1, 1, 1, width)), tap, moves=True
            )
        length = chain.squares(name, features, gains**2, bias=1e-6)
        shrink = chain.apply(f"{name}_shrink", tf.math.rsqrt, length)
        unit = chain.apply(f"{name}_unit", tf.multiply, features, shrink)
        gains, centre = gains * detector.lengths[number], detector.centre[row]
        parts.append(chain.add(per_channel(f"centred_{number}", unit, width, gains, -centre)))
    x = chain.apply("centred", lambda *each: tf.concat(each, axis=-1), *parts)

    sizes = np.maximum(np.linalg.norm(detector.axes, axis=0), 1e-6)
    left = np.sqrt(np.maximum(1 - sizes**2, 1e-4))  # of a deviation along each axis
    axes, weights = detector.axes / sizes, detector.square_weights[:, 0]
    along = chain.dense("along_axes", x, axes * left)
    shrinkage = chain.dense("shrinkage", along, -(axes * (1 - left) / left).T)
    residual = chain.apply("residual", tf.add, x, shrinkage)
    distance = chain.squares("residual", residual, weights[: len(axes)])

    classes = len(detector.class_bias)
    nearness = chain.dense("nearness", x, -detector.class_kernel, -detector.class_bias)
    column = chain.apply(
        "column", partial(tf.reshape, shape=(-1, classes, 1, 1)), nearness, moves=True
    )
    highest = partial(tf.nn.max_pool2d, ksize=(classes, 1), strides=1, padding="VALID")
    nearest = chain.apply("nearest", highest, column, moves=True)
    distance = chain.apply("distance", tf.subtract, distance, nearest)

    rise = chain.dense("rise", x, detector.rise_kernel, detector.rise_bias, relu=True)
    rises = chain.squares("rise", rise, weights[-len(detector.rise_bias) :])
    total = chain.apply("total", tf.add, distance, rises)
    chain.apply("unfamiliarity", partial(tf.reshape, shape=(-1, 1)), total, moves=True)
    return chain.steps
