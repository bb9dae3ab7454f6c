"""The one filter that changes a picture's size."""

from typing import NamedTuple

import numpy as np
import pic_scale
from numpy.typing import NDArray
from PIL import Image

MODES = {1: "L", 3: "RGB"}


class _ArrayAsImage(NamedTuple):
    """All that pic-scale reads of a Pillow image. A real one would repack every pixel twice."""

    pixels: NDArray[np.uint8]
    size: tuple[int, int]
    mode: str

    def tobytes(self) -> bytes:
        # By itself, `tobytes` copies a crop one byte at a time.
        return np.ascontiguousarray(self.pixels).tobytes()


def stretched(pixels: NDArray[np.uint8], size: tuple[int, int]) -> Image.Image:
    """To this width and height. The height changes first, which `flattening` relies on."""
    height, width, channels = pixels.shape
    # Bicubic, since pic-scale's bilinear filter drops taps at the small ratios that are usual here.
    return pic_scale.resize(
        _ArrayAsImage(pixels, (width, height), MODES[channels]), size, pic_scale.Resampling.BICUBIC
    )
