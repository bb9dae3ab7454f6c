"""Decoded pictures with their classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Indices, Pixels
from edgecls.datasets.dataset import Split
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from edgecls.preprocessing.unreadable import each_readable
from edgecls.system.files import scratch_file


@dataclass(frozen=True)
class Examples:
    """The rows `rows` of `store`, which may be a file. Without labels, every target is 0."""

    store: Pixels
    rows: Indices
    targets: Indices
    sources: Sequence[Source] | Pixels  # what each row of `store` was made from
    groups: Indices  # pictures with the same number are duplicates, or nearly

    @classmethod
    def of(cls, pixels: Pixels, targets: Indices) -> "Examples":
        return cls(pixels, np.arange(len(pixels)), targets, pixels, np.arange(len(pixels)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Indices | NDArray[np.bool_] | slice) -> "Examples":
        """A selection. No pixels are copied."""
        rows, targets, groups = (each[which] for each in (self.rows, self.targets, self.groups))
        return Examples(self.store, rows, targets, self.sources, groups)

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
        return decode_split(Split(self.originals(), self.targets), spec, f"at {spec}", self.groups)

    def shrunk(self, spec: InputSpec) -> "Examples":
        """A quick stand-in for `at`, from the pixels that are already cropped and decoded."""
        ready = replace(self, sources=self.store)
        return ready.at(InputSpec(*spec.shape))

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


def sample_of(split: Split, count: int, seed: int) -> Split:
    targets = np.zeros(len(split), np.intp) if split.targets is None else split.targets
    return split.take(np.sort(balanced_order(targets, seed)[:count]))


def decode_split(
    split: Split, spec: InputSpec, name: str, groups: Indices | None = None
) -> Examples:
    """Preprocess every picture once, into a temporary file. Unreadable ones are left out."""
    targets = np.zeros(len(split), np.intp) if split.targets is None else split.targets
    pictures, rows = split.pictures, np.arange(len(split))
    groups = rows if groups is None else groups
    if isinstance(pictures, np.ndarray) and spec.needs_no_work(pictures.shape[1:]):
        return Examples(pictures, rows, targets, pictures, groups)

    kept, decode = [], partial(preprocess, spec=spec)
    with scratch_file() as file:
        for position, pixels in each_readable(decode, pictures, f"Decoding {name}"):
            file.write(pixels.tobytes())
            kept.append(position)
        file.flush()
        store = np.asarray(np.memmap(file, np.uint8, "r", shape=(len(kept), *spec.shape)))
    sources = [pictures[position] for position in kept]
    return Examples(store, np.arange(len(kept)), targets[kept], sources, groups[kept])
