"""Choosing the range that each step's 256 levels cover."""

import numpy as np

from edgecls_export.network import Network
from edgecls_train.backend import keras, tf
from edgecls_train.examples import Examples

CALIBRATION_PICTURES = 512
_BATCH = 16
_SIGMOID_REACH = 7.0  # past this, a sigmoid is within a quarter of a level of 0 or 1
_NARROWEST = 1e-3


def calibrate(network: Network, training: Examples) -> None:
    """Set every range from the extremes seen on the first `training` pictures."""

    @tf.function(reduce_retracing=True)
    def extremes(pixels: tf.Tensor) -> tf.Tensor:
        outputs = network.activations(network.scaled(pixels), int8=False)
        return tf.stack([[tf.reduce_min(x), tf.reduce_max(x)] for x in outputs])

    batches = training[:CALIBRATION_PICTURES].batches(_BATCH)
    seen = np.array([extremes(batch.pixels()) for batch in batches])
    # Zero must be a level, since padding uses it.
    lows = np.minimum(seen[:, :, 0].min(axis=0), 0)
    highs = np.maximum(seen[:, :, 1].max(axis=0), _NARROWEST)

    for position, step in reversed(list(enumerate(network.steps))):
        sources = list(step.sources)
        if step.function is keras.activations.sigmoid:
            lows[sources] = np.maximum(lows[sources], -_SIGMOID_REACH)
            highs[sources] = np.minimum(highs[sources], _SIGMOID_REACH)
        if len(sources) > 1:  # XNNPACK refuses to add tensors whose scales are far apart
            highs[sources] = np.maximum(highs[sources], (highs[position] - lows[position]) / 256)
        step.range = float(lows[position]), float(highs[position])
    if network.steps[0].function is tf.identity:
        network.steps[0].range = network.pixel_scale.range
