"""From DATA and the settings to the examples that a network is fitted on."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from edgecls.datasets import Dataset, Split, read_dataset
from edgecls.datasets.dataset import Indices, listed
from edgecls.errors import DataError, OptionError, PictureError
from edgecls.manifest import CLASSIFIER, MAX_SIDE, InputSpec
from edgecls.pictures import decode
from edgecls_train.architectures import Architecture
from edgecls_train.augmentation import safe_to_mirror
from edgecls_train.backend import keras
from edgecls_train.console import say
from edgecls_train.examples import Examples, balanced_order, decode_split, hold_out
from edgecls_train.fitting import History
from edgecls_train.recipe import Recipe
from edgecls_train.settings import Settings

_FAST_PICTURES = 600
_SURVEYED_PICTURES = 32


@dataclass(frozen=True)
class Problem:
    labels: list[str]  # none for an autoencoder
    spec: InputSpec
    mirror: bool
    training: Examples
    validation: Examples
    test: Examples | None
    small: bool  # the pictures all have `spec`'s size, or --size asks for one as small

    def at(self, spec: InputSpec) -> "Problem":
        splits = self.training.at(spec), self.validation.at(spec), self.test and self.test.at(spec)
        return Problem(self.labels, spec, self.mirror, *splits, self.small)


@dataclass(frozen=True)
class Fitted:
    """A problem's solution. There is no recipe or history where only a linear head was fitted."""

    model: keras.Model
    architecture: str
    normalization: str
    problem: Problem
    recipe: Recipe | None
    history: History


def read_problem(
    data: str | os.PathLike[str], architecture: Architecture, settings: Settings
) -> Problem:
    dataset = _read(data, architecture.task, settings)
    splits = dataset.splits
    if settings.fast:
        count = max(_FAST_PICTURES, 10 * len(dataset.labels))
        splits = {name: _sample(split, count, settings.seed) for name, split in splits.items()}
    spec, small = _input_spec(splits["train"], architecture, settings)
    decoded = {name: decode_split(split, spec, name) for name, split in splits.items()}
    if "val" not in decoded:
        decoded["train"], decoded["val"] = hold_out(decoded["train"], dataset.labels, settings.seed)
    if empty := _absent(dataset.labels, decoded["train"].targets):
        raise DataError(f"No training pictures are left for: {listed(empty)}.")
    if unchecked := _absent(dataset.labels, decoded["val"].targets):
        say(f"Validation has no pictures of, and so says nothing about: {listed(unchecked)}.")
    mirror = safe_to_mirror(dataset.labels, spec.channels, dataset.numbered)
    return Problem(
        dataset.labels, spec, mirror, decoded["train"], decoded["val"], decoded.get("test"), small
    )


def _read(data: str | os.PathLike[str], task: str, settings: Settings) -> Dataset:
    dataset = read_dataset(data, settings.labels, settings.bgr)
    if "train" not in dataset.splits:
        raise DataError(
            f"{data} has {listed(list(dataset.splits))} pictures, but none to train on."
        )
    if task == CLASSIFIER:
        _check_classes(dataset, str(data))
    splits = dict(dataset.splits)
    if settings.test:
        other = read_dataset(settings.test, settings.labels, settings.bgr)
        other = other.matched_to(dataset.labels) if task == CLASSIFIER else other
        splits["test"] = other.to_evaluate()
        if task == CLASSIFIER and splits["test"].targets is None:
            raise DataError(
                f"--test {settings.test} has no labels. Give it a folder for each class."
            )
    if task != CLASSIFIER:
        return Dataset([], {name: replace(split, targets=None) for name, split in splits.items()})
    for name in [name for name, split in splits.items() if split.targets is None]:
        say(f"Not using the {name} pictures, which have no labels.")
        del splits[name]
    return replace(dataset, splits=splits)


def _check_classes(dataset: Dataset, name: str) -> None:
    targets = dataset.splits["train"].targets
    if targets is None or len(dataset.labels) < 2:
        raise DataError(
            f"A classifier needs two classes or more, and {name} has "
            f"{'no labels' if targets is None else 'only ' + repr(dataset.labels[0])}. "
            "Put the pictures in one folder for each class, or use --arch autoencoder."
        )
    if empty := _absent(dataset.labels, targets):
        raise DataError(
            f"{name} has no training pictures for: {listed(empty)}. "
            "Add some, or remove the class. Folder names must match across splits."
        )


def _absent(labels: list[str], targets: Indices) -> list[str]:
    return [labels[target] for target in np.setdiff1d(range(len(labels)), targets)]


def _sample(split: Split, count: int, seed: int) -> Split:
    targets = np.zeros(len(split), np.intp) if split.targets is None else split.targets
    chosen = np.sort(balanced_order(targets, seed)[:count])
    pictures = split.pictures
    some = pictures[chosen] if isinstance(pictures, np.ndarray) else [pictures[i] for i in chosen]
    return Split(some, None if split.targets is None else targets[chosen])


def _input_spec(
    split: Split, architecture: Architecture, settings: Settings
) -> tuple[InputSpec, bool]:
    """Flags decide first, then the pictures, then the architecture."""
    sizes, colour = set(), False
    for source in _sample(split, _SURVEYED_PICTURES, seed=0).pictures:
        with suppress(PictureError):  # reported when the split is decoded
            pixels, orientation = decode(source, InputSpec(MAX_SIDE // 4, MAX_SIDE // 4, 3))
            sizes.add(pixels.shape[:2] if orientation > 4 else pixels.shape[1::-1])
            colour = colour or bool((pixels != pixels[..., :1]).any())
    native = len(sizes) == 1 and max(max(sizes)) <= architecture.largest_native_size
    width, height = settings.width_and_height or (max(sizes) if native else [architecture.size] * 2)
    if min(width, height) < architecture.smallest_size:
        raise OptionError(
            f"{settings.arch} needs at least {architecture.smallest_size} pixels a side, "
            f"not {width}×{height}. Set --size."
        )
    small = max(width, height) <= architecture.largest_native_size if settings.size else native
    return InputSpec(height, width, settings.channels or (3 if colour else 1)), small
