"""Random changes to training pictures: other conditions, and one affine warp."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.preprocessing.spec import Crop
from edgecls_train.backend import tf
from edgecls_train.data.conditions import relit, smoothed_if_plain, with_passers_by

Size = tuple[int, ...]  # the height and the width

_SIDED = re.compile(r"left|right|clockwise|\b(c?cw|[lr]h|east|west)\b")
_MOST_STRETCH = 0.12  # of a random part's sides, as a logarithm
_NOT_SIDED = re.compile(r"\b(cleft|leftover|(b|f|w|al|up|out|copy|down|sp|playw)right)")


@dataclass(frozen=True)
class Augmentation:
    """`zoom` and `shift` are fractions of the picture, `shear` is degrees; each goes both ways.

    With `least_area`, each view is a random part that covers at least that share of the picture.
    `light` runs from 0 to 1, which is as much as changes outdoors in a day.
    """

    flip: bool = False
    zoom: float = 0.0
    shear: float = 0.0
    shift: float = 0.0
    least_area: float = 1.0
    light: float = 0.0
    subject: Crop | None = None  # the one part that matters. Things may come and go elsewhere.
    smoothing: bool = False  # of plain pictures, such as those of an empty parking space

    @property
    def warps(self) -> bool:
        return any((self.flip, self.zoom, self.shear, self.shift, self.least_area < 1))

    def repaint(self, pixels: Pixels, random: np.random.Generator) -> Pixels:
        pixels = smoothed_if_plain(pixels) if self.smoothing else pixels
        pixels = with_passers_by(pixels, self.subject, random) if self.subject else pixels
        return relit(pixels, self.light, random) if self.light else pixels

    def draw(self, random: np.random.Generator, count: int, size: Size, view: Size) -> Floats:
        """`count` transforms for `warp`, from each position in a `view` to one in the picture."""
        zoom, shift = random.uniform(-1, 1, (2, 2, count))
        shear, side = random.uniform(-1, 1, (2, count))
        spans, shifts = 1 + self.zoom * zoom, self.shift * shift
        if self.least_area < 1:
            area = random.uniform(self.least_area, 1, count)
            stretch = np.exp(random.uniform(-_MOST_STRETCH, _MOST_STRETCH, count) * [[1], [-1]])
            part = np.minimum(np.sqrt(area) * stretch, 1)
            spans, shifts = (
                spans * part,
                shifts + (1 - part) * random.uniform(-0.5, 0.5, part.shape),
            )
        (height, width), (down, across) = size, view
        mirror = np.where(self.flip & (side < 0), -1, 1)
        xx, yy = mirror * spans[0] * width / across, spans[1] * height / down
        xy = np.tan(np.radians(self.shear * shear)) * width / across
        x0 = (width - 1 - xx * (across - 1) - xy * (down - 1)) / 2 + shifts[0] * width
        y0 = (height - 1 - yy * (down - 1)) / 2 + shifts[1] * height
        zero = np.zeros(count)
        return np.stack([xx, xy, x0, zero, yy, y0, zero, zero], axis=1).astype(np.float32)


def warp(pictures: tf.Tensor, transforms: tf.Tensor, view: Size) -> tf.Tensor:
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=pictures,
        transforms=transforms,
        output_shape=view,
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )


def safe_to_mirror(labels: Sequence[str], channels: int, numbered: bool) -> bool:
    """False where a mirror image might belong to another class, or to none.

    That is grey pictures (digits, letters, scans), classes named as characters, and left and right.
    """
    characters = len(labels) == 10 if numbered else any(len(label) == 1 for label in labels)
    return channels == 3 and not characters and not _any_is_sided(labels)


def _any_is_sided(labels: Sequence[str]) -> bool:
    spaced = re.sub("([a-z])([A-Z])|_", r"\1 \2", " ".join(labels)).lower()
    return bool(_SIDED.search(_NOT_SIDED.sub("", spaced)))
