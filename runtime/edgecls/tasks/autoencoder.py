"""How well an autoencoder rebuilt a picture, and whether that is normal."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Pixels

NORMAL, ANOMALY = "normal", "anomaly"
FALSE_ALARMS = 0.025
_SIGMAS = 1.96  # the same share, of a normal distribution
_LEAST_VARIANCE = 1e-3
_NORMAL_NAMES = ("normal", "good", "ok")


def rebuilding_error(output: NDArray[np.floating], pixels: Pixels) -> tuple[float, float]:
    """The mean squared error, and the anomaly score: that error over the picture's variance.

    A plain picture is easy to rebuild even if it is wrong, so the error alone would let it pass.
    """
    values = pixels.ravel() * np.float32(1 / 255)
    error = output.ravel() - values
    values -= values.sum() / values.size
    mse = float(error @ error) / values.size
    return mse, mse / (float(values @ values) / values.size + _LEAST_VARIANCE)


def threshold_for(held_out_scores: NDArray[np.floating]) -> float:
    """The score that all but `FALSE_ALARMS` of normal pictures stay under."""
    logs = np.log(np.maximum(held_out_scores, 1e-9))
    observed = float(np.quantile(logs, 1 - FALSE_ALARMS))
    if len(logs) * FALSE_ALARMS >= 5:
        return math.exp(observed)
    # So few pictures do not show the tail, so allow for the one that their spread implies.
    spread = max(float(logs.std()), 0.1) * math.sqrt(1 + 3 / len(logs))
    return math.exp(max(observed, float(logs.mean()) + _SIGMAS * spread))


def normal_class(labels: Sequence[str]) -> str | None:
    """The class whose name says that it is the normal one."""
    return next((label for label in labels if label.lower() in _NORMAL_NAMES), None)


def with_noise(pixels: Pixels, sigma: float, random: "np.random.Generator") -> Pixels:
    """Add Gaussian noise, on a scale of 0 to 1, and clip as any picture file would."""
    noisy = random.standard_normal(pixels.shape, np.float32) * np.float32(255 * sigma) + pixels
    return (noisy.clip(0, 255) + 0.5).astype(np.uint8)
