"""Decoded pictures with their classes, and the splitting of them."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from edgecls.datasets.dataset import Indices, Split, check_readable
from edgecls.errors import DataError, PictureError
from edgecls.manifest import InputSpec
from edgecls.parallel import ordered_map
from edgecls.pictures import Pixels, Source
from edgecls.preprocessing import preprocess
from edgecls_train.console import progress, say

VALIDATION_SHARE = 0.1
MOST_VALIDATION = 5000


@dataclass(frozen=True)
class Examples:
    """The rows `rows` of `store`, which may be a file. Without labels, every target is 0."""

    store: Pixels
    rows: Indices
    targets: Indices
    sources: Sequence[Source] | Pixels  # what each row of `store` was made from

    @classmethod
    def of(cls, pixels: Pixels, targets: Indices) -> "Examples":
        return cls(pixels, np.arange(len(pixels)), targets, pixels)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Indices | NDArray[np.bool_] | slice) -> "Examples":
        """A selection. No pixels are copied."""
        return Examples(self.store, self.rows[which], self.targets[which], self.sources)

    def pixels(self) -> Pixels:
        return self.store[self.rows]

    def batches(self, size: int) -> list["Examples"]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def originals(self) -> list[Source]:
        return [self.sources[row] for row in self.rows]

    def at(self, spec: InputSpec) -> "Examples":
        """The same pictures, preprocessed from their originals for another input."""
        if spec.shape == self.store.shape[1:]:
            return self
        return decode_split(Split(self.originals(), self.targets), spec, f"at {spec}")

    def balanced_sample(self, count: int, seed: int) -> "Examples":
        """Up to `count` pictures that take turns by class, so any first part is balanced too."""
        return self[balanced_order(self.targets, seed)[:count]]


def class_weights(targets: Indices) -> NDArray[np.float64]:
    """A weight for each picture, averaging 1, under which every class counts the same."""
    weights = 1 / np.bincount(targets)[targets]
    return weights / weights.mean()


def balanced_order(targets: Indices, seed: int) -> Indices:
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    turn = np.empty(len(targets), np.intp)
    for target in np.unique(targets):
        members = targets[shuffled] == target
        turn[members] = np.arange(members.sum())
    return shuffled[np.argsort(turn, kind="stable")]


def decode_split(split: Split, spec: InputSpec, name: str) -> Examples:
    """Preprocess every picture once, into a temporary file. Unreadable ones are left out."""
    targets = np.zeros(len(split), np.intp) if split.targets is None else split.targets
    if isinstance(split.pictures, np.ndarray) and split.pictures.shape[1:] == spec.shape:
        return Examples.of(split.pictures, targets)

    readable = np.ones(len(split), bool)
    results = ordered_map(partial(_pixels_or_error, spec), split.pictures)
    with tempfile.TemporaryFile() as file, progress(f"Decoding {name}", len(split)) as report:
        for position, result in enumerate(results):
            if isinstance(result, PictureError):
                say(f"Left out: {result}")
                readable[position] = False
            else:
                file.write(result.tobytes())
            report(position + 1, "")
        count = int(readable.sum())
        check_readable(len(split) - count, len(split), f"pictures ({name})")
        file.flush()
        store = np.asarray(np.memmap(file, np.uint8, "r", shape=(count, *spec.shape)))
    sources = list(compress(split.pictures, readable))
    return Examples(store, np.arange(count), targets[readable], sources)


def _pixels_or_error(spec: InputSpec, source: Source) -> Pixels | PictureError:
    try:
        return preprocess(source, spec)
    except PictureError as error:
        return error


def duplicate_groups(*parts: Examples) -> Indices:
    """For each picture, the position of the first that has the same pixels."""
    first: dict[bytes, int] = {}
    digests = (hashlib.sha256(p.store[row].tobytes()).digest() for p in parts for row in p.rows)
    return np.array([first.setdefault(digest, at) for at, digest in enumerate(digests)], np.intp)


def hold_out(examples: Examples, labels: Sequence[str], seed: int) -> tuple[Examples, Examples]:
    """Split into training and validation, class by class. Duplicates stay on one side."""
    groups = duplicate_groups(examples)
    random = np.random.default_rng(seed)
    share = min(VALIDATION_SHARE, MOST_VALIDATION / len(examples))
    held = []
    for target, label in enumerate(labels or ["the data"]):
        members = np.unique(groups[examples.targets == target])
        if len(members) < 2:
            raise DataError(
                f"Training needs at least 2 different pictures of each class, "
                f"and {label!r} has {len(members)}. Add pictures, or remove its folder."
            )
        held.append(random.permutation(members)[: max(1, round(share * len(members)))])
    validation = np.isin(groups, np.concatenate(held))
    return examples[~validation], examples[validation]
