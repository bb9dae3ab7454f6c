"""Pictures of what a model did."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFilter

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
    heat = np.asarray(image.filter(ImageFilter.GaussianBlur(image.width / 60)))[..., None] / 255
    glow = np.concatenate([np.ones_like(heat), heat**2, np.zeros_like(heat)], axis=2) * 255
    grey = 0.7 * _enlarged(original).mean(axis=2, keepdims=True)
    cover = (1.5 * heat).clip(0, 1)
    return (grey * (1 - cover) + glow * cover).astype(np.uint8)


def _enlarged(pixels: Pixels) -> Pixels:
    times = math.ceil(_SMALLEST_TILE / max(pixels.shape[:2]))
    return pixels.repeat(times, axis=0).repeat(times, axis=1)


def _padded(pixels: Pixels, gap: int) -> Pixels:
    return np.pad(pixels, ((gap, gap), (gap, gap), (0, 0)), constant_values=255)
