"""Choosing the range that each step's 256 levels cover."""

from collections.abc import Callable, Iterator

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls_export.graph.network import Network
from edgecls_train.backend import keras, tf
from edgecls_train.data.examples import Examples

CALIBRATION_PICTURES = 512
_BATCH = 16
_USUAL = 0.8  # the share of the batches whose peaks a range covers, where it cannot cover all
_SIGMOID_REACH = 7.0  # past this, a sigmoid is within a quarter of a level of 0 or 1
_NARROWEST = 1e-3

Tensors = list[tf.Tensor]
Summarize = Callable[[Tensors], Tensors]


def calibration_batches(training: Examples) -> Iterator[Pixels]:
    """They are few, and so are run eagerly: tracing a graph would take longer."""
    return (batch.pixels() for batch in training[:CALIBRATION_PICTURES].batches(_BATCH))


def summaries(network: Network, training: Examples, summarize: Summarize) -> Iterator[Tensors]:
    """For each batch, what `summarize` makes of the float steps' outputs."""
    for pixels in calibration_batches(training):
        yield summarize(network.activations(network.scaled(pixels)))


def observe(network: Network, training: Examples, summarize: Summarize) -> list[Floats]:
    """Each of those summaries, with a row for each batch."""
    return [np.array(each) for each in zip(*summaries(network, training, summarize), strict=True)]


def peak_to_cover(network: Network, peaks: Floats) -> Floats:
    """Of each batch's peaks. Gates make rare huge values, so their highest grows with the data."""
    has_gates = any(step.gate is not None for step in network.steps)
    return np.quantile(peaks, _USUAL if has_gates else 1, axis=0).astype(np.float32)


def calibrate(network: Network, training: Examples) -> None:
    """Set every range from the extremes seen on the first `training` pictures."""

    def extremes(outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        told = [step.telling(x) for step, x in zip(network.steps, outputs, strict=True)]
        return [tf.stack([*map(extreme, told)]) for extreme in (tf.reduce_min, tf.reduce_max)]

    minima, maxima = observe(network, training, extremes)
    # Zero must be a level, since padding uses it.
    lows = np.minimum(-peak_to_cover(network, -minima), 0)
    highs = np.maximum(peak_to_cover(network, maxima), _NARROWEST)

    for position, step in reversed(list(enumerate(network.steps))):
        if step.in_float:
            continue
        sources = step.sources
        if step.function is keras.activations.sigmoid:
            lows[sources] = np.maximum(lows[sources], -_SIGMOID_REACH)
            highs[sources] = np.minimum(highs[sources], _SIGMOID_REACH)
        if len(sources) > 1:  # XNNPACK refuses to add tensors whose scales are far apart
            highs[sources] = np.maximum(highs[sources], (highs[position] - lows[position]) / 256)
        step.range = float(lows[position]), float(highs[position])
    if network.steps[0].function is tf.identity and network.pixel_scale:
        network.steps[0].range = network.pixel_scale.range
