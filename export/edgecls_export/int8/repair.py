"""Finding the steps whose rounding moves the answers most, and sparing them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls_export.graph.network import Linear, Network, Step
from edgecls_export.int8.ranges import calibration_batches
from edgecls_train.backend import tf
from edgecls_train.data.examples import Examples

ACCEPTABLE_FLIPS = 0.004  # the share of new pictures whose label int8 may be expected to change
_PICTURES = 192
_MACS_PER_WEIGHT = 4  # for fetching it, which is what a large dense layer spends its time on
_NARROWINGS = (1.0, 0.8, 0.65, 0.5, 0.4)


@dataclass(frozen=True)
class Noise:
    """For each step: the variance that rounding its output adds to a logit, and its MACs."""

    variance: Floats
    macs: Floats


def measure_noise(network: Network, examples: Examples) -> Noise:
    (variances,), macs = _price(network, examples[:_PICTURES], [1.0])
    return Noise(variances, macs)


def tighten(network: Network, examples: Examples) -> None:
    """Narrow each range for as long as finer levels gain more than clipping the extremes loses."""
    variances, _ = _price(network, examples, _NARROWINGS)
    for step, best in list(zip(network.steps, variances.argmin(axis=0), strict=True))[1:]:
        step.range = _narrowed(step, _NARROWINGS[best]).range


def _narrowed(step: Step, share: float) -> Step:
    return replace(step, range=step.range and (step.range[0] * share, step.range[1] * share))


def _price(network: Network, examples: Examples, shares: Sequence[float]) -> tuple[Floats, Floats]:
    """One backward pass prices every step: its rounding error times the logits' gradient.

    Returns a row of variances for each share of the ranges, and the MACs.
    """
    steps = network.steps
    last = max(position for position, step in enumerate(steps) if not step.moves_values)

    def effects(pixels: Pixels) -> tuple[Floats, Floats]:
        with tf.GradientTape() as tape:
            tape.watch(scaled := network.scaled(pixels))
            outputs = network.activations(scaled)
            logits = tf.reshape(outputs[last], (len(pixels), -1))
        # The gradient along a random direction stands in for those of all the logits.
        direction = tf.random.stateless_normal(tf.shape(logits), seed=(0, 0))
        direction = tf.math.l2_normalize(direction - tf.reduce_mean(direction, 1, True), axis=1)
        gradients = tape.gradient(logits, outputs, direction, unconnected_gradients="zero")
        variances, macs = [], []
        for step, x, gradient in zip(steps, outputs, gradients, strict=True):
            errors = (gradient * (_narrowed(step, share).rounded(x) - x) for share in shares)
            sums = (tf.reduce_sum(error, range(1, x.shape.rank)) for error in errors)
            variances.append([tf.reduce_mean(effect**2) for effect in sums])
            per_output = step.kernel.size / len(step.bias) if isinstance(step, Linear) else 1.0
            weights = step.kernel.size if isinstance(step, Linear) else 0
            macs.append(per_output * np.prod(x.shape[1:]) + _MACS_PER_WEIGHT * weights)
        return np.array(variances).T, np.array(macs, np.float32)

    variances, macs = zip(*map(effects, calibration_batches(examples)), strict=True)
    return np.mean(variances, axis=0), macs[0]


def acceptable_variance(validation_scores: Floats) -> float:
    """The variance of a logit at which `ACCEPTABLE_FLIPS` of a classifier's answers change.

    A label flips when the noise crosses the gap between the two best logits. For calibrated
    scores, the density of small gaps is about the mean of 2p(1 − p).
    """
    best = validation_scores.max(axis=1)
    density = 2 * float(np.mean(best * (1 - best))) + 1 / len(best)
    return (ACCEPTABLE_FLIPS * np.sqrt(np.pi) / density) ** 2


def spare_worst(network: Network, noise: Noise, variance: float, most_macs: float) -> list[int]:
    """The steps to leave in float, to get down to `variance` within a share of the MACs."""
    costs = noise.macs.copy()  # a float output makes its readers run in float too
    origins = list(range(len(costs)))
    for position, step in enumerate(network.steps):
        if step.moves_values:
            origins[position] = origins[step.sources[0]]
        for source in step.sources:
            costs[origins[source]] += noise.macs[position]
    spared, left, budget = [], noise.variance.sum(), most_macs * noise.macs.sum()
    least_gain = min(0.05, 0.06 * (1 - most_macs))  # a larger budget also buys smaller gains
    for position in np.argsort(-noise.variance / costs).tolist():
        worthwhile = left > variance and noise.variance[position] > least_gain * left
        if worthwhile and costs[position] <= budget:
            spared.append(position)
            left, budget = left - noise.variance[position], budget - costs[position]
    return sorted(spared)
