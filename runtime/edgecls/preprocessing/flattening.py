"""From any Pillow image to 8-bit grey or RGB, with white behind any transparency."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgecls.errors import PictureError
from edgecls.preprocessing.bicubic import stretched
from edgecls.preprocessing.orientation import rotated, stored_region
from edgecls.preprocessing.spec import InputSpec

BACKGROUND = "white"

_BYTES_A_PIXEL = 24  # in the copies that Pillow and the resizer make
_MOST_AT_ONCE = 2_200_000  # pixels. A larger picture is taken in strips.
_STRIP = 1 << 19
_NARROWEST_RANGE, _TWELVE_BITS = 1 << 11, 1 << 12


def needs_strips(width: int, height: int) -> bool:
    return width * height > _MOST_AT_ONCE


def bytes_to_flatten(width: int, height: int, spec: InputSpec) -> int:
    if not needs_strips(width, height):
        return _BYTES_A_PIXEL * width * height
    return _BYTES_A_PIXEL * _STRIP + 6 * width * min(height, max(spec.height, spec.width))


def flat_pixels(image: Image.Image) -> NDArray[np.uint8]:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to 255
        deep = np.asarray(image)
        clear = deep == image.info.get("transparency", -1)
        image = Image.fromarray(np.where(clear, 255, deep >> 8).astype(np.uint8))
    elif _has_transparency(image):
        backdrop = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    return np.atleast_3d(np.asarray(image))


def _has_transparency(image: Image.Image) -> bool:
    """Pillow's own `has_transparency_data` is newer than Bookworm's Pillow."""
    mode = image.palette.mode if image.mode == "P" and image.palette else image.mode
    return mode.endswith(("A", "a")) or "transparency" in image.info


def flat_and_lowered(image: Image.Image, spec: InputSpec, orientation: int) -> NDArray[np.uint8]:
    """The crop, with its height already reduced, as the first half of resizing would leave it.

    Each column is resized by itself, so strips give the same pixels with no full-size copy.
    """
    orientation = rotated(orientation, spec.rotate)
    rows, columns = stored_region(spec.crop or (0, 0, 1, 1), orientation, *image.size[::-1])
    height = rows.stop - rows.start
    lowered = min(height, spec.width if orientation > 4 else spec.height)
    step, strips = max(1, _STRIP // height), []
    for left in range(columns.start, columns.stop, step):
        right = min(left + step, columns.stop)
        strip = flat_pixels(image.crop((left, rows.start, right, rows.stop)))
        strips.append(np.atleast_3d(np.asarray(stretched(strip, (right - left, lowered)))))
    return np.hstack(strips)


def check_depth(image: Image.Image) -> None:
    """Refuse deep pixels that would be all but lost in eight bits."""
    if image.mode == "F" or (image.mode == "I" and image.format not in ("PNG", "PPM")):
        raise PictureError("32-bit pixels have no agreed range. Save it with 8 or 16 bits")
    if not image.mode.startswith("I"):
        return
    low, high, step = 1 << 16, 0, max(1, _STRIP // image.width)
    for top in range(0, image.height, step):
        strip = np.asarray(image.crop((0, top, image.width, min(top + step, image.height))))
        low, high = min(low, int(strip.min())), max(high, int(strip.max()))
    if low < high and (high - low < _NARROWEST_RANGE or high < _TWELVE_BITS):
        raise PictureError(
            f"its 16-bit values run only from {low} to {high} of 65535, as from a thermal or "
            "12-bit camera, so a model would see a blank. Save your images with the range that "
            "matters stretched to 8 bits, the same range for all"
        )
