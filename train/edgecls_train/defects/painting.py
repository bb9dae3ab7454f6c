"""Made-up defects, painted into good pictures, by which detectors are compared and taught.

They run from plain to barely visible, since every detector finds the plain ones.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from edgecls.arrays import Floats, Pixels
from edgecls_train.data.examples import Examples

_LEAST_CHANGE = 12  # grey levels. Less, as when one plain part replaces another, is no defect.
_TRIES = 8
_MASK_SIDE, _STANDS_OUT, _LEAST_PART = 48, 25, 0.08

# How a defect covers the picture, from 0 to 1, and what is seen where it does.
Layer = tuple[Floats, Floats]


def painted(good: Examples, count: int, seed: int) -> tuple[Examples, Examples]:
    """Some pictures, before and after. The targets of those after are positions in `KINDS`."""
    random = np.random.default_rng(seed)
    rounds = [random.permutation(len(good)) for _ in range(math.ceil(count / len(good)))]
    before, kinds, names = (
        good[np.concatenate(rounds)[:count]],
        np.arange(count) % len(KINDS),
        [*KINDS],
    )
    pixels = [
        _with_defect(before.store[row], names[kind], random)
        for row, kind in zip(before.rows, kinds, strict=True)
    ]
    after = Examples.of(np.array(pixels), kinds)
    return before, replace(after, groups=before.groups, scenes=before.scenes)


def _with_defect(pixels: Pixels, kind: str, random: Generator) -> Pixels:
    """The picture with one defect of this kind, or a spot if that kind would not show."""
    picture = pixels.astype(np.float32)
    for paint in [KINDS[kind]] * _TRIES + [_spot]:
        cover, seen = paint(picture, random)
        change = cover[..., None] * (seen.clip(0, 255) - picture)
        if np.abs(change[cover >= cover.max() / 2]).mean() >= _LEAST_CHANGE:
            break
    return np.rint(picture + change).astype(np.uint8)


def _scratch(picture: Floats, random: Generator) -> Layer:
    length, width = _between(0.08, 0.4, random), _between(0.003, 0.014, random)
    return _line(picture, length, width, 0.25, random), _shaded(picture, 30, 110, random)


def _crack(picture: Floats, random: Generator) -> Layer:
    """A jagged gap, with the picture's own darker tones in it."""
    length, width = _between(0.2, 0.8, random), _between(0.005, 0.04, random)
    shadow = np.quantile(picture[::8, ::8], _between(0.003, 0.1, random), axis=(0, 1))
    inside = 0.4 * picture + random.uniform(0.3, 0.6) * shadow.astype(np.float32)
    return _line(picture, length, width, 0.4, random), inside


def _spot(picture: Floats, random: Generator) -> Layer:
    return _blob(picture, 0.01, 0.04, 0.1, random), _shaded(picture, 25, 110, random)


def _stain(picture: Floats, random: Generator) -> Layer:
    return _blob(picture, 0.04, 0.13, 0.3, random), _shaded(picture, 15, 50, random)


def _misplaced(picture: Floats, random: Generator) -> Layer:
    """A piece from elsewhere, as where the background shows through a chip."""
    offset = random.uniform(0.05, 0.3, 2) * random.choice([-1, 1], 2) * picture.shape[:2]
    moved = np.roll(picture, offset.astype(int), axis=(0, 1))
    return _blob(picture, 0.03, 0.18, 0.05, random), moved


def _dent(picture: Floats, random: Generator) -> Layer:
    cover = _blob(picture, 0.05, 0.14, 0.35, random)
    push = _side(picture) * _between(0.02, 0.07, random)
    angle = random.uniform(0, 2 * math.pi)
    rows, columns = np.indices(cover.shape)
    down = (rows + push * math.sin(angle) * cover).clip(0, cover.shape[0] - 1).astype(int)
    across = (columns + push * math.cos(angle) * cover).clip(0, cover.shape[1] - 1).astype(int)
    return (4 * cover).clip(0, 1), picture[down, across]


def _rough(picture: Floats, random: Generator) -> Layer:
    noise = random.standard_normal(picture.shape[:2], np.float32)
    noise = ndimage.gaussian_filter(noise, _side(picture) * _between(0.003, 0.012, random))
    noise *= _between(18, 50, random) / (noise.std() or 1)
    return _blob(picture, 0.03, 0.1, 0.15, random), picture + noise[..., None]


KINDS: dict[str, Callable[[Floats, Generator], Layer]] = {
    "scratch": _scratch,
    "crack": _crack,
    "spot": _spot,
    "stain": _stain,
    "misplaced": _misplaced,
    "dent": _dent,
    "rough": _rough,
}


def _line(picture: Floats, length: float, width: float, bend: float, random: Generator) -> Floats:
    """`length` and `width` are shares of the picture's side."""
    side, steps = _side(picture), 12
    angles = random.uniform(0, 2 * math.pi) + random.normal(0, bend, steps).cumsum()
    path = np.c_[np.cos(angles), np.sin(angles)].cumsum(axis=0) * side * length / steps
    path += _place(picture, random) - path.mean(axis=0)
    canvas = Image.new("F", picture.shape[1::-1])
    ImageDraw.Draw(canvas).line(path.ravel().tolist(), 1.0, max(1, round(side * width)), "curve")
    return ndimage.gaussian_filter(np.asarray(canvas), 0.6)


def _blob(picture: Floats, least: float, most: float, softness: float, random: Generator) -> Floats:
    """An uneven patch, whose radius is between these shares of the picture's side."""
    radius = max(1.5, _side(picture) * _between(least, most, random))
    turns = np.linspace(0, 2 * math.pi, 11, endpoint=False)
    reach = radius * random.uniform(0.6, 1.3, (len(turns), 1))
    outline = reach * np.c_[np.cos(turns), np.sin(turns + random.uniform(-0.9, 0.9))]
    canvas = Image.new("F", picture.shape[1::-1])
    ImageDraw.Draw(canvas).polygon((outline + _place(picture, random)).ravel().tolist(), 1.0)
    return ndimage.uniform_filter(np.asarray(canvas), 2 * round(1.7 * softness * radius) + 1)


def _shaded(picture: Floats, least: float, most: float, random: Generator) -> Floats:
    """Darker or lighter by so many grey levels, and a little tinted."""
    colour = 1 + random.normal(0, 0.2, picture.shape[2]) * (picture.shape[2] > 1)
    shift = random.choice([-1, -1, 1]) * _between(least, most, random) * colour
    return picture + shift.astype(np.float32)


def _place(picture: Floats, random: Generator) -> Floats:
    """On the part, and more often near the middle. A crumb on the belt beside it is no defect."""
    part = _part(picture)
    spots = random.beta(2, 2, (64, 2))
    on_part = part[tuple((spots * part.shape).astype(int).T)]
    return (spots[on_part.argmax()] * picture.shape[:2])[::-1].astype(np.float32)


def _part(picture: Floats) -> NDArray[np.bool_]:
    """A coarse mask of what stands out from the rim's colour. A surface fills the picture."""
    step = math.ceil(_side(picture) / _MASK_SIDE)
    small = ndimage.uniform_filter(picture[::step, ::step], (3, 3, 1))
    rim = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
    ground = np.median(rim, axis=0)
    usual = np.median(np.abs(rim - ground).max(axis=1))
    part = ndimage.binary_fill_holes(np.abs(small - ground).max(axis=2) > 3 * usual + _STANDS_OUT)
    return part if part.mean() > _LEAST_PART else np.ones_like(part)


def _side(picture: Floats) -> float:
    return math.sqrt(picture.shape[0] * picture.shape[1])


def _between(least: float, most: float, random: Generator) -> float:
    return least * (most / least) ** random.random()
