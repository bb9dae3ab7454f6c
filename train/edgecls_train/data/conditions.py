"""What changes in front of a camera from one day to the next: the light, and what passes by."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgecls.arrays import Floats, Pixels
from edgecls.preprocessing.spec import Crop

_UNCHANGED_SHARE = 1 / 3
_GREY_SHARE = 0.2
_MOST_PASSERS_BY = 3
_MOST_NOISE = 16  # levels


def relit(pixels: Pixels, strength: float, random: np.random.Generator) -> Pixels:
    """Two in three pictures get their own exposure, tint, haze, shadow and sensor noise."""
    count, height, width, channels = pixels.shape

    def drawn(low: float, high: float, share: float = 1.0, depth: int = 1) -> Floats:
        values = random.uniform(low, high, (count, 1, 1, depth)) * amounts
        return (values * (random.random((count, 1, 1, 1)) < share)).astype(np.float32)

    amounts = strength * (random.random((count, 1, 1, 1)) > _UNCHANGED_SHARE)
    x: NDArray[np.floating] = pixels.astype(np.float32)
    x *= np.exp(drawn(-1.1, 0.5) + drawn(-0.18, 0.18, depth=channels))
    grey = drawn(1, 1, _GREY_SHARE).ravel() > 0.5  # as from a camera's night mode
    x[grey] = x[grey].mean(axis=3, keepdims=True)
    x += drawn(-0.1, 0.25, share=0.5) * (x.mean(axis=(1, 2), keepdims=True) - x)
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in (height, width))
    angle, offset = random.uniform(-1, 1, (2, count, 1, 1, 1)).astype(np.float32)
    side = np.sin(np.pi * angle) * down[:, None, None] + np.cos(np.pi * angle) * across[:, None]
    x *= 1 - drawn(0, 0.45, share=0.5) * (20 * (side - offset)).clip(0, 1)
    x += drawn(0, 7, share=0.5) * random.standard_normal(pixels.shape[1:], np.float32)
    return (x.clip(0, 255) + 0.5).astype(np.uint8)


def is_plain(picture: Pixels) -> bool:
    """Whether it has nothing but one colour and sensor noise."""
    return bool(np.abs(picture - picture.mean(axis=(0, 1))).max() <= _MOST_NOISE)


def smoothed_if_plain(pixels: Pixels) -> Pixels:
    """Every other plain picture loses its noise, as in compressed video."""
    smoothed = pixels.copy()
    for picture in filter(is_plain, smoothed[::2]):
        picture[:] = picture.mean(axis=(0, 1)).round()
    return smoothed


def with_passers_by(pixels: Pixels, subject: Crop, random: np.random.Generator) -> Pixels:
    """Mottled shapes come and go anywhere but on the `subject`."""
    changed, (_, height, width, channels) = pixels.copy(), pixels.shape
    for picture in changed:
        for _ in range(random.integers(_MOST_PASSERS_BY + 1)):
            down, across = np.ceil(random.uniform(0.07, 0.25, 2) * (height, width)).astype(int)
            top, left = random.integers((height - down + 1, width - across + 1))
            colour = random.uniform(0, 230, 3) * random.uniform(0.4, 1)
            spots = random.normal(0, random.uniform(0, 50), (*random.integers(2, 9, 2), 1))
            texture = Image.fromarray((colour + spots).clip(0, 255).astype(np.uint8))
            y, x = np.abs(np.linspace(-1, 1, down))[:, None], np.abs(np.linspace(-1, 1, across))
            inside = y ** (power := random.choice([2, 4, 20])) + x**power <= 1
            shape = np.asarray(texture.resize((across, down)))[..., :channels]
            picture[top : top + down, left : left + across][inside] = shape[inside]
    kept = (slice(None), *slices_of(subject, height, width))
    changed[kept] = pixels[kept]
    return changed


def slices_of(part: Crop, height: int, width: int) -> tuple[slice, slice]:
    left, top, across, down = part
    rows = slice(round(top * height), round((top + down) * height))
    return rows, slice(round(left * width), round((left + across) * width))
