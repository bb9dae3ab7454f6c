"""From HDR video, as phones record it, to the pixels of an ordinary photo.

The curves are those of ITU-R BT.2100. White is BT.2408's, and what is brighter is clipped.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Pixels

PQ, HLG = 16, 18  # transfer characteristics, as ITU-T H.273 numbers them

_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000
_BT2020_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_BITS = 12


def to_srgb(signal: NDArray[np.uint16], transfer: int) -> Pixels:
    light = _linear(transfer).take(signal >> (16 - _BITS))
    top = (1 << _BITS) - 1
    levels = light.reshape(-1, 3) @ (top * _BT2020_TO_SRGB.T) + np.float32(0.5)
    return _srgb().take(levels.clip(0, top).astype(np.uint16)).reshape(signal.shape)


@cache
def _linear(transfer: int) -> Floats:
    x = np.linspace(0, 1, 1 << _BITS)
    if transfer == HLG:
        upper = (np.exp((x - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(x <= 0.5, x**2 / 3, upper)
        # A screen adds contrast. Doing so for each colour alone lets one table do all the work.
        return (_HLG_PEAK_NITS / _WHITE_NITS * scene**1.2).astype(np.float32)
    power = x ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return (10_000 / _WHITE_NITS * ratio ** (1 / 0.1593017578125)).astype(np.float32)


@cache
def _srgb() -> Pixels:
    x = np.linspace(0, 1, 1 << _BITS)
    coded = np.where(x <= 0.0031308, 12.92 * x, 1.055 * x ** (1 / 2.4) - 0.055)
    return np.rint(255 * coded).astype(np.uint8)
