"""Where, in a fixed camera's view, the classes differ, and where a model looks."""

from functools import cached_property
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from edgecls.arrays import Floats, Pixels
from edgecls.preprocessing.spec import Crop, InputSpec
from edgecls_train.backend import keras
from edgecls_train.data.conditions import slices_of
from edgecls_train.data.examples import Examples
from edgecls_train.fit.inference import logits_of

_SIDE = 128
_PICTURES = 400
_MOST_CLASSES = 20
_CLEAR = 0.4  # a difference between two classes, in standard deviations of a whole picture
_SMALL = 0.2  # of the view
_ONE_THING = 0.12  # pieces that lie within this much of the view are one part
_MOST_PARTS = 3
_CONTRADICTIONS, _MOST_CONTRADICTED = 80, 4
_CELLS, _PAIRS = 8, 8


class ClassViews:
    """Each class's mean picture, with the differences of exposure and tint taken out."""

    def __init__(self, examples: Examples, spec: InputSpec) -> None:
        small = InputSpec(_SIDE, _SIDE, spec.channels, rotate=spec.rotate, crop=spec.crop)
        sample = examples[examples.targets < _MOST_CLASSES].balanced_sample(_PICTURES, 0).at(small)
        self._has_more_classes = examples.targets.max() >= _MOST_CLASSES
        self._views, self._colours = [], []
        for target in np.unique(sample.targets):
            pixels = sample[sample.targets == target].pixels().astype(np.float32)
            colours = pixels.mean(axis=(1, 2), keepdims=True)
            even = (pixels - colours) / (pixels.std(axis=(1, 2), keepdims=True) + 0.5)
            even = ndimage.uniform_filter(even, (1, 2, 2, 1))  # against noise
            self._views.append((even.mean(axis=0), even.var(axis=0)))
            self._colours.append((colours.mean(axis=0), colours.var(axis=0)))

    @property
    def differ_only_in_light(self) -> bool:
        """As do day and night, or a lamp's red and green. Varying the light would mix them up."""
        return any(
            _steady_difference(*views).max() < _CLEAR and _steady_difference(*colours).max() > 0
            for views, colours in zip(
                combinations(self._views, 2), combinations(self._colours, 2), strict=True
            )
        )

    @cached_property
    def parts(self) -> list[Crop]:
        """The small part of the model's view in which the classes differ, if there is one.

        There are two or three where any one of them would tell all the classes apart.
        """
        pairs = np.array(
            [_steady_difference(a, _matched(b, a)) for a, b in combinations(self._views, 2)]
        )
        strongest = pairs.max(axis=(1, 2), keepdims=True)
        if self._has_more_classes or strongest.min() < _CLEAR:
            return []
        differing = (pairs > strongest / 3) & (pairs > _CLEAR / 2)
        covered = np.zeros(pairs.shape[1:], bool)
        for box in _boxes(differing.any(axis=0)):
            covered[tuple(map(_widened, box))] = True
        boxes, (around,) = _boxes(covered), ndimage.find_objects(covered.astype(int))
        interchangeable = all(pair[box].any() for pair in differing for box in boxes)
        if not interchangeable or covered[around].size <= _ONE_THING * covered.size:
            boxes = [around]
        edges = [[across.start, down.start, across.stop, down.stop] for down, across in boxes]
        parts = [(a, b, c - a, d - b) for a, b, c, d in (np.array(edges) / _SIDE).tolist()]
        area = sum(width * height for _, _, width, height in parts)
        return parts if area <= _SMALL and len(parts) <= _MOST_PARTS else []


def _boxes(mask: NDArray[np.bool_]) -> list[tuple[slice, slice]]:
    return ndimage.find_objects(ndimage.label(mask)[0])


def _widened(side: slice) -> slice:
    """With some surroundings, and room for the camera to be nudged."""
    margin = 3 + (side.stop - side.start) // 10
    return slice(max(0, side.start - margin), side.stop + margin)


def contradictions(examples: Examples, parts: list[Crop]) -> list[Examples]:
    """For each part and class: pictures of that class in which the part shows another.

    If the parts always changed together, nothing says which of them the label is about.
    """
    height, width = examples.store.shape[1:3]
    random, sets = np.random.default_rng(0), []
    classes = np.unique(examples.targets)[:_MOST_CONTRADICTED]
    for part, target in product(parts, classes) if len(parts) > 1 else ():
        own, others = (
            examples[random.choice(np.flatnonzero(which), _CONTRADICTIONS)].pixels()
            for which in (examples.targets == target, examples.targets != target)
        )
        rows, columns = slices_of(part, height, width)
        exposure = own.mean((1, 2), keepdims=True) / (others.mean((1, 2), keepdims=True) + 1e-3)
        own[:, rows, columns] = (others[:, rows, columns] * exposure).clip(0, 255)
        sets.append(Examples.of(own, np.full(len(own), target)))
    return sets


def _matched(view: tuple[Floats, Floats], to: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """A thing that comes changes a picture's spread, and so all its evened pixels. Undo that."""
    gaps = np.abs(view[0] - to[0]).max(axis=-1)
    same = gaps <= np.quantile(gaps, 1 - _SMALL)
    own, wanted = view[0][same], to[0][same]
    gain = (wanted.std(axis=0) + 1e-3) / (own.std(axis=0) + 1e-3)
    return (view[0] - own.mean(axis=0)) * gain + wanted.mean(axis=0), view[1]


def _steady_difference(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> Floats:
    """Between two means, where it is larger than the variation within the classes. Else zero."""
    gap = np.abs(one[0] - other[0])
    return np.where(gap > 1.5 * np.sqrt(one[1] + other[1]), gap, 0).max(axis=-1)


def attention(model: keras.Model, examples: Examples) -> Floats:
    """For each cell of a grid, from 0 to 1: how much the answer moves if it shows another class."""
    sample = examples.balanced_sample(2 * _PAIRS, 0)
    pixels, (height, width) = sample.pixels(), sample.store.shape[1:3]
    effects, windows = np.zeros((_CELLS, _CELLS)), np.zeros((_CELLS, _CELLS))
    corners = list(product(range(_CELLS - 1), repeat=2))
    for own, target in list(zip(pixels, sample.targets, strict=True))[:_PAIRS]:
        other = np.flatnonzero(sample.targets != target)[target % np.sum(sample.targets != target)]
        swapped: Pixels = np.repeat(own[None], len(corners) + 1, axis=0)
        for picture, (row, column) in zip(swapped, corners, strict=False):
            window = column / _CELLS, row / _CELLS, 2 / _CELLS, 2 / _CELLS
            rows, columns = slices_of(window, height, width)
            picture[rows, columns] = pixels[other][rows, columns]
        logits = logits_of(model, Examples.of(swapped, np.zeros(len(swapped), np.intp)))
        *margins, whole = logits[:, target] - logits[:, sample.targets[other]]
        for margin, (row, column) in zip(margins, corners, strict=True):
            effects[row : row + 2, column : column + 2] += whole - margin
            windows[row : row + 2, column : column + 2] += 1
    means = np.maximum(effects / windows, 0)
    return (means / (means.max() or 1)).astype(np.float32)
