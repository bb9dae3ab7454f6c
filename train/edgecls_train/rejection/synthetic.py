"""Made-up pictures of nothing in particular, so that nobody has to collect unfamiliar ones."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from edgecls.arrays import Pixels
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec

_CANVAS = 128
_SHAPES = 300


def clutter(shape: tuple[int, ...], count: int, seed: int = 0) -> Pixels:
    """Heaps of ellipses of all sizes, which have the statistics of photos ("dead leaves")."""
    spec = InputSpec(shape[0], shape[1], shape[2])
    return np.array([preprocess(each, spec) for each in _heaps(count, seed)])


@lru_cache(4)
def _heaps(count: int, seed: int) -> list[Image.Image]:
    random = np.random.default_rng(seed)
    return [_heap(random) for _ in range(count)]


def _heap(random: np.random.Generator) -> Image.Image:
    radii = 3 / np.sqrt(random.uniform(0.002, 1, (_SHAPES, 1)))
    radii[: _SHAPES // 10] *= 3  # the ground
    reach = radii * np.c_[random.uniform(0.4, 1, _SHAPES), np.ones(_SHAPES)]
    middles = random.uniform(0, _CANVAS, (_SHAPES, 2))
    hues = random.uniform(40, 200, 3) + random.normal(0, random.uniform(5, 40), (_SHAPES, 3))
    colours = (hues + random.normal(0, 45, (_SHAPES, 1))).clip(0, 255).astype(int).tolist()
    image = Image.new("RGB", (_CANVAS, _CANVAS))
    draw = ImageDraw.Draw(image)
    for box, colour in zip(np.c_[middles - reach, middles + reach].tolist(), colours, strict=True):
        draw.ellipse(box, tuple(colour))
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0, 2)))


def blanks(shape: tuple[int, ...], count: int, seed: int = 0) -> Pixels:
    """What a covered, dazzled or broken camera sends: one colour, with little or much noise."""
    random, frames = np.random.default_rng(seed), []
    for number, level in enumerate(np.linspace(-20, 275, count).clip(0, 255)):
        tint = random.normal(0, 20, shape[2]) * (number % 4 == 3)
        sigma = 100 ** random.random() * (number % 3 > 0)
        noise = random.standard_normal((*shape[:2], random.choice([1, shape[2]])), np.float32)
        frames.append((level + tint + sigma * noise).clip(0, 255).astype(np.uint8))
    return np.array(frames)


def grain(shape: tuple[int, ...], count: int, seed: int = 0) -> Pixels:
    """Noise from a frame that is smaller than the input, and so is enlarged and soft."""
    random, spec, frames = np.random.default_rng(seed), InputSpec(shape[0], shape[1], shape[2]), []
    for level in np.linspace(0, 255, count):
        sides = np.ceil(np.array(shape[:2]) / random.uniform(1.5, 4)).astype(int)
        noise = random.normal(level, 4 * 15 ** random.random(), (*sides, random.choice([1, 3])))
        frames.append(preprocess(noise.clip(0, 255).astype(np.uint8), spec))
    return np.array(frames)
