"""One quick look at every picture of a data set."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Indices, Pixels
from edgecls.datasets import Dataset
from edgecls.datasets.quality.glimpses import THUMBNAIL, glimpse
from edgecls.errors import DataError
from edgecls.preprocessing.unreadable import Unreadable, check_readable, each_picture

_MOST_SHARED = 0.2


@dataclass(frozen=True)
class Survey:
    """Positions count through all the splits, in their order. Without a label, a target is −1."""

    dataset: Dataset
    errors: dict[int, str]
    copies: Indices  # for each picture, the position of the first that is exactly the same
    thumbnails: Pixels  # a flat row for each picture, of zeros unless it is a photo
    digest: str  # of every picture and label

    @cached_property
    def splits(self) -> NDArray[np.str_]:
        return np.repeat(list(self.dataset.splits), [*map(len, self.dataset.splits.values())])

    @cached_property
    def targets(self) -> Indices:
        return _targets(self.dataset)

    @cached_property
    def readable(self) -> NDArray[np.bool_]:
        return ~np.isin(np.arange(len(self.copies)), list(self.errors))

    def readable_part(self) -> Dataset:
        """The data without its unreadable pictures. Many of those in any split are an error."""
        splits = {}
        for name, split in self.dataset.splits.items():
            kept = np.flatnonzero(self.readable[self.splits == name])
            check_readable(len(split) - len(kept), len(split), f"images ({name})")
            self.dataset.check_classes_readable(split, kept)
            splits[name] = split.take(kept)
        return replace(self.dataset, splits=splits)

    def check_classes_differ(self) -> None:
        """Refuse a class that is largely copies from other classes: no figure would be true."""
        labels = self.dataset.labels
        used = np.flatnonzero(self.readable & (self.targets >= 0) & (self.splits != "test"))
        copies, targets = self.copies[used], self.targets[used]
        pairs = np.unique(copies * len(labels) + targets)
        originals, classes = np.divmod(pairs, len(labels))
        shared = np.bincount(originals, minlength=len(self.copies)) > 1
        counts = np.bincount(classes, minlength=len(labels))
        twice = np.bincount(classes[shared[originals]], minlength=len(labels))
        worst = int(np.argmax(twice / np.maximum(counts, 1)))
        allowed = min(max(2, _MOST_SHARED * counts[worst]), counts[worst] / 2)
        if twice[worst] <= allowed:
            return
        own = used[shared[copies] & (targets == worst)][0]
        other = used[(copies == self.copies[own]) & (targets != worst)][0]
        raise DataError(
            f"{twice[worst]:,} of the {counts[worst]:,} images of {labels[worst]!r} are in "
            f"another class too: {self.name(own)} is the same as {self.name(other)}. "
            "Each image belongs in one class. Remove the copies, or the link that leads to them."
        )

    def name(self, position: int) -> str:
        for name, split in self.dataset.splits.items():
            if position < len(split):
                return split.name(position, name)
            position -= len(split)
        raise IndexError(position)


def survey(dataset: Dataset) -> Survey:
    count = sum(map(len, dataset.splits.values()))
    thumbnails = np.zeros((count, THUMBNAIL**2), np.uint8)
    errors, first, copies = {}, dict[bytes, int](), np.arange(count)
    whole = hashlib.sha256(ascii(dataset.labels).encode() + _targets(dataset).tobytes())
    glimpses = (each_picture(glimpse, s.pictures, "Checking") for s in dataset.splits.values())
    for position, seen in enumerate(chain.from_iterable(glimpses)):
        if isinstance(seen, Unreadable):
            errors[position] = seen.error
            continue
        whole.update(seen.digest)
        copies[position] = first.setdefault(seen.digest, position)
        if seen.thumbnail:
            thumbnails[position] = np.frombuffer(seen.thumbnail, np.uint8)
    return Survey(dataset, errors, copies, thumbnails, whole.hexdigest())


def _targets(dataset: Dataset) -> Indices:
    splits = dataset.splits.values()
    return np.concatenate([np.full(len(s), -1) if s.targets is None else s.targets for s in splits])
