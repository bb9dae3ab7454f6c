"""Telling whether a normalisation can be done in integers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgecls.arrays import Floats
from edgecls.errors import OptionError


def as_affine(function: Callable[[Any], Any], shape: tuple[int, ...], name: str) -> Floats:
    """The matrix that turns a pixel's channels, and a 1 after them, into its normalised ones."""
    pictures = np.random.default_rng(0).integers(0, 256, (8, *shape)).astype(np.float32)
    pictures[::2] = pictures[::2] // 4 + 32  # dim ones, for what adapts to each picture
    pixels = pictures.reshape(-1, shape[-1]).astype(float)
    given, wanted = (
        np.c_[pixels, np.ones(len(pixels))],
        np.reshape(function(pictures), pixels.shape),
    )
    matrix = np.linalg.lstsq(given, wanted)[0]
    if not np.abs(given @ matrix - wanted).max() <= 1e-3 * np.abs(wanted).max():
        raise OptionError(
            f"The normalisation {name} cannot be done in integers, as a microcontroller needs: "
            "it is more than a fixed scale and offset. Train with --normalize rescale."
        )
    return matrix.astype(np.float32)
