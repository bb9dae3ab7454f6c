"""Pictures of what a model did."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from edgecls.arrays import Floats, Pixels

_SMALLEST_TILE = 96
_COLUMNS = 10
_GAP = 4


def contact_sheet(columns: Sequence[Sequence[Pixels]]) -> Pixels:
    """Each column is a picture and, below it, what became of it."""
    stacks = [np.vstack([_padded(_enlarged(each), _GAP // 2) for each in c]) for c in columns]
    across = min(_COLUMNS, len(stacks))
    stacks += [np.full_like(stacks[0], 255)] * (-len(stacks) % across)
    rows = (np.hstack(stacks[start : start + across]) for start in range(0, len(stacks), across))
    return np.vstack([_padded(row, _GAP) for row in rows])


def heat_map(original: Pixels, heat: Floats) -> Pixels:
    """The picture in grey, glowing where `heat` is near 1."""
    image = Image.fromarray(_enlarged((255 * heat).astype(np.uint8))[..., 0])
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(image.width / 60))) / np.float32(255)
    grey = (0.7 * _enlarged(original).mean(axis=2)).astype(np.uint8)
    return np.asarray(_under(glow(blurred, opacity=1), grey))


def marked(photo: Pixels, heat: Floats, box: tuple[float, float, float, float] | None) -> Pixels:
    """The photo under a glow that it shows through. `box` is in fractions, as a crop is."""
    image = _under(glow(heat), photo)
    if box:
        left, top, width, height = np.array(box) * (image.size * 2)
        corners = left, top, max(left, left + width - 1), max(top, top + height - 1)
        ImageDraw.Draw(image).rectangle(corners, outline="red", width=1 + max(image.size) // 300)
    return np.asarray(image)


def glow(heat: Floats, opacity: float = 0.55) -> Image.Image:
    """Clear where `heat` is 0, then red, and yellow at 1."""
    levels = np.linspace(0, 1, 256)
    colours = np.c_[np.ones(256), levels**2, np.zeros(256), (1.5 * levels).clip(0, opacity)]
    image = Image.fromarray((255 * heat).astype(np.uint8))
    image.putpalette((255 * colours).astype(np.uint8).tobytes(), "RGBA")
    return image.convert("RGBA")


def _under(layer: Image.Image, pixels: Pixels) -> Image.Image:
    image = Image.fromarray(pixels).convert("RGB")
    image.paste(layer, mask=layer)
    return image


def _enlarged(pixels: Pixels) -> Pixels:
    times = math.ceil(_SMALLEST_TILE / max(pixels.shape[:2]))
    return pixels.repeat(times, axis=0).repeat(times, axis=1)


def _padded(pixels: Pixels, gap: int) -> Pixels:
    return np.pad(pixels, ((gap, gap), (gap, gap), (0, 0)), constant_values=255)
