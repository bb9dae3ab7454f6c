"""Telling a fixed camera's frames, which are all alike, from copies of one photo."""

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Indices
from edgecls.datasets.quality.survey import Survey

_FEWEST_OF_EACH_CLASS = 3
_FEWEST_OF_ONE_CLASS = 8
_MOST_OF_A_CLASS = 0.7


def from_fixed_camera(
    seen: Survey, alike: Indices, among: Indices | None = None
) -> NDArray[np.bool_]:
    """For each picture, given a number that its near-duplicates share.

    A view is such a group with several pictures each of two classes, or with most of one class.
    With `among`, only the pictures at those positions count.
    """
    distinct = (seen.copies == np.arange(len(alike))) & seen.readable
    if among is not None:
        distinct &= np.isin(np.arange(len(alike)), among)
    targets, width = seen.targets[distinct] + 1, len(seen.dataset.labels) + 1
    pairs, counts = np.unique(alike[distinct] * width + targets, return_counts=True)
    groups, classes = np.divmod(pairs, width)
    shared = np.bincount(groups[(counts >= _FEWEST_OF_EACH_CLASS) & (classes > 0)]) >= 2
    most = counts >= np.maximum(
        _FEWEST_OF_ONE_CLASS, _MOST_OF_A_CLASS * np.bincount(targets)[classes]
    )
    return np.isin(alike, [*np.flatnonzero(shared), *groups[most]])
