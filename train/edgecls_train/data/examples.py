"""Decoded pictures with their classes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Indices, Pixels
from edgecls.datasets.dataset import Split
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import Crop, InputSpec
from edgecls.preprocessing.unreadable import each_readable
from edgecls.system.files import scratch_file
from edgecls_train.data.augmentation import Augmentation, warp

Digests = NDArray[np.uint64]

_VARIED_AT_ONCE = 16


@dataclass(frozen=True)
class Examples:
    """The rows `rows` of `store`, which may be a file. Without labels, every target is 0."""

    store: Pixels
    rows: Indices
    targets: Indices
    sources: Sequence[Source] | Pixels  # what each row of `store` was made from
    groups: Indices  # pictures with the same number are duplicates, or nearly
    scenes: Indices  # and these show one scene, object or burst. No group is in two.
    spec: InputSpec | None = None  # by which `store` was made from `sources`, if that is known

    @classmethod
    def of(cls, pixels: Pixels, targets: Indices) -> "Examples":
        rows = np.arange(len(pixels))
        return cls(pixels, rows, targets, pixels, rows, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Indices | NDArray[np.bool_] | slice) -> "Examples":
        """A selection. No pixels are copied."""
        names = "rows", "targets", "groups", "scenes"
        return replace(self, **{name: getattr(self, name)[which] for name in names})

    def pixels(self) -> Pixels:
        return self.store[self.rows]

    def batches(self, size: int) -> list["Examples"]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def originals(self) -> list[Source]:
        return [self.sources[row] for row in self.rows]

    def followed_by(self, others: "Examples") -> "Examples":
        sources, spec = [*self.originals(), *others.originals()], self.spec
        with scratch_file() as file:
            for batch in [*self.batches(64), *others.batches(64)]:
                file.write(batch.pixels().tobytes())
            store = _mapped(file, (len(sources), *self.store.shape[1:]))
        targets, groups, scenes = (
            np.concatenate([getattr(self, name), getattr(others, name)])
            for name in ("targets", "groups", "scenes")
        )
        return Examples(store, np.arange(len(store)), targets, sources, groups, scenes, spec)

    def digests(self) -> Digests:
        """Of each picture's pixels."""
        hashes = (hashlib.sha256(self.store[row].tobytes()).digest()[:8] for row in self.rows)
        return np.frombuffer(b"".join(hashes), "<u8")

    def at(self, spec: InputSpec) -> "Examples":
        """The same pictures, preprocessed from their originals for another input."""
        if spec == self.spec:
            return self
        split = Split(self.originals(), self.targets)
        return decode_split(split, spec, f"at {spec}", self.groups, self.scenes)

    def shrunk(self, spec: InputSpec, part: Crop | None) -> "Examples":
        """A quick stand-in for `at`, from a `part` of the pixels that are already decoded."""
        ready = replace(self, sources=self.store, spec=InputSpec(*self.store.shape[1:]))
        return ready.at(InputSpec(*spec.shape, crop=part))

    def varied(self, augmentation: Augmentation, seed: int, least: int = 0) -> "Examples":
        """A random view of each picture, in order, and then more until there are `least`."""
        if augmentation == Augmentation():
            return self
        repeated = self[np.arange(max(least, len(self))) % len(self)]
        random, shape = np.random.default_rng(seed), self.store.shape[1:]
        with scratch_file() as file:
            for batch in repeated.batches(_VARIED_AT_ONCE):
                pixels = augmentation.repaint(batch.pixels(), random)
                if augmentation.warps:
                    transforms = augmentation.draw(random, len(pixels), shape[:2], shape[:2])
                    pixels = warp(pixels, transforms, shape[:2]).numpy()
                file.write(pixels.tobytes())
            store = _mapped(file, (len(repeated), *shape))
        return replace(
            repeated, store=store, rows=np.arange(len(store)), sources=repeated.originals()
        )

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
    split: Split,
    spec: InputSpec,
    name: str,
    groups: Indices | None = None,
    scenes: Indices | None = None,
) -> Examples:
    """Preprocess every picture once, into a temporary file. Unreadable ones are left out."""
    targets = np.zeros(len(split), np.intp) if split.targets is None else split.targets
    pictures, rows = split.pictures, np.arange(len(split))
    groups = rows if groups is None else groups
    scenes = groups if scenes is None else scenes
    if isinstance(pictures, np.ndarray) and spec.needs_no_work(pictures.shape[1:]):
        return Examples(pictures, rows, targets, pictures, groups, scenes, spec)

    kept, prepare = [], partial(preprocess, spec=spec)
    with scratch_file() as file:
        for position, pixels in each_readable(prepare, pictures, f"Decoding {name}"):
            file.write(pixels.tobytes())
            kept.append(position)
        store = _mapped(file, (len(kept), *spec.shape))
    sources = [pictures[position] for position in kept]
    numbers = groups[kept], scenes[kept]
    return Examples(store, np.arange(len(kept)), targets[kept], sources, *numbers, spec)


def _mapped(file: BinaryIO, shape: tuple[int, ...]) -> Pixels:
    file.flush()
    return np.asarray(np.memmap(file, np.uint8, "r", shape=shape))
