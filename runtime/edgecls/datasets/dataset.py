"""A data set as its reader found it: nothing is decoded yet."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Indices, Pixels
from edgecls.datasets.sorting import is_model_labelled
from edgecls.display.numbers import listed, natural_order
from edgecls.errors import DataError, OptionError
from edgecls.preprocessing.decode import Source
from edgecls.system.terminal import say

_NORMAL_NAMES = ("normal", "good", "ok")
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "t10k": "test",
}


class Wanted(NamedTuple):
    """What a reader is asked for."""

    split: str | None = None  # the others may be left packed
    file_column: str | None = None  # of a table: its heading, or its number from 1
    label_column: str | None = None


@dataclass(frozen=True)
class Split:
    """Files or an N×H×W×C array, and each picture's index into the labels, if it has one."""

    pictures: Sequence[Source] | Pixels
    targets: Indices | None

    def __len__(self) -> int:
        return len(self.pictures)

    def name(self, position: int, split_name: str) -> str:
        """A file's path, or a row of an array as in `train[7]`."""
        picture = None if isinstance(self.pictures, np.ndarray) else self.pictures[position]
        return str(picture) if isinstance(picture, os.PathLike) else f"{split_name}[{position}]"

    def take(self, positions: Indices) -> "Split":
        """The pictures at these rising positions."""
        if len(positions) == len(self):
            return self
        pictures = self.pictures
        is_array = isinstance(pictures, np.ndarray)
        some = np.asarray(pictures)[positions] if is_array else [pictures[p] for p in positions]
        return Split(some, None if self.targets is None else self.targets[positions])

    def without_model_labels(self) -> "Split":
        """A model's own suggestions cannot show how right a model is."""
        if isinstance(self.pictures, np.ndarray):
            return self
        checked = np.flatnonzero([not is_model_labelled(each) for each in self.pictures])
        if not len(checked):
            raise DataError("Every image was labelled by a model. Check some with `edgecls label`.")
        if left_out := len(self) - len(checked):
            say(f"Accuracy is not measured on the {left_out:,} model-labelled images.")
        return self.take(checked)


@dataclass(frozen=True)
class Dataset:
    """`splits` has some of "train", "val" and "test". Data that is not split is all "train"."""

    labels: list[str]
    splits: dict[str, Split]
    numbered: bool = False  # the labels are only the integers of an array

    def named(self, names: Sequence[str]) -> "Dataset":
        """Give numbered classes their names: in order if there is one each, else by number."""
        if len(names) == len(self.labels):
            return Dataset(list(names), self.splits)
        # With a class missing and no 0, the numbers might count from 1 just as well.
        if "0" in self.labels and all(0 <= int(number) < len(names) for number in self.labels):
            return Dataset([names[int(number)] for number in self.labels], self.splits)
        raise DataError(
            f"The data has {len(self.labels)} classes, numbered {self.labels[0]} to "
            f"{self.labels[-1]}, but there are {len(names)} labels: {listed(names)}. "
            "Give --labels one name for each class that is in the data."
        )

    def check_trainable(self, name: str) -> None:
        """Refuse data from which no classifier can be learned."""
        if "train" not in self.splits:
            raise DataError(f"{name} has {listed(list(self.splits))} images, but none to train on.")
        targets = self.splits["train"].targets
        if targets is None or len(self.labels) < 2:
            raise DataError(
                f"A classifier needs two classes or more, and {name} has "
                f"{'no labels' if targets is None else 'only ' + repr(self.labels[0])}. "
                "Put the images in one folder for each class, as `edgecls label` helps you to, "
                "or, if they all show good parts, find defects with --task anomaly."
            )
        if empty := absent(self.labels, targets):
            raise DataError(
                f"{name} has no training images for: {listed(empty)}. "
                "Add some, or remove the class. Class names must match across splits."
            )

    @property
    def has_only_good_training(self) -> bool:
        """Whether it has one class, or nothing to train on but classes with a name like `good`."""
        if (train := self.splits.get("train")) is None or train.targets is None:
            return False
        names = {self.labels[target].lower() for target in np.unique(train.targets)}
        return len(self.labels) == 1 or names <= set(_NORMAL_NAMES)

    @property
    def holds_arrays(self) -> bool:
        return all(isinstance(split.pictures, np.ndarray) for split in self.splits.values())

    @property
    def evaluated_split(self) -> str:
        """The one furthest from training. A test split without labels gives way to validation."""
        held_out: list[str] = [name for name in ("test", "val") if name in self.splits]
        labelled: list[str] = [name for name in held_out if self.splits[name].targets is not None]
        return (labelled or held_out or ["train"])[0]

    def to_evaluate(self) -> Split:
        return self.splits[self.evaluated_split].without_model_labels()

    def check_classes_readable(self, split: Split, kept: Indices) -> None:
        """A small class can be lost among few unreadable pictures. `kept` are the readable ones."""
        if split.targets is None:
            return
        total, left = (
            np.bincount(each, minlength=len(self.labels))
            for each in (split.targets, split.targets[kept])
        )
        lost = (2 * left < total) & ((left == 0) | (total - left > 2))
        for target in np.flatnonzero(lost).tolist():
            raise DataError(
                f"{total[target] - left[target]} of the {total[target]} images of "
                f"{self.labels[target]!r} cannot be read. Fix or remove those listed above."
            )

    def normal_class(self, asked: str | None, trained_on: str | None = None) -> str | None:
        """The class that is no anomaly: by `--normal`, by the model, or by its own name."""
        if asked and same_class(asked, self.labels) not in self.labels:
            known = listed(self.labels) or "none"
            raise OptionError(f"--normal {asked} is not one of the data's classes: {known}.")
        named = [same_class(name, self.labels) for name in (asked, trained_on) if name]
        named += [label for label in self.labels if label.lower() in _NORMAL_NAMES]
        return next((name for name in named if name in self.labels), None)

    def good_classes(self, asked: str | None, trained_on: str | None) -> NDArray[np.bool_]:
        """Which hold no defects. Beside `good`, a class called `normal` or `ok` has none either."""
        normal = self.normal_class(asked, trained_on)
        if normal is None and len(self.labels) > 1:
            raise OptionError(
                f"Which class holds the good images? Give --normal one of: {listed(self.labels)}."
            )
        if normal is None and self.labels:
            say(
                f"{self.labels[0]!r} is treated as a kind of defect. If it holds good parts, "
                "rename it to good."
            )
        alike = _NORMAL_NAMES if normal and normal.lower() in _NORMAL_NAMES else ()
        return np.array([n == normal or n.lower() in alike for n in self.labels], bool)

    def with_red_first(self) -> "Dataset":
        if not self.holds_arrays:
            raise OptionError("--bgr is only for arrays. Image files store their own colour order.")
        splits = {
            name: replace(split, pictures=np.asarray(split.pictures)[..., ::-1])
            for name, split in self.splits.items()
        }
        return replace(self, splits=splits)

    def matched_to(self, labels: Sequence[str], others: bool = False) -> "Dataset":
        """The same pictures with targets that index `labels`. Classes are matched by name.

        With `others`, classes that are not among `labels` follow them.
        """
        own = [same_class(label, labels) for label in self.labels]
        unknown = [label for label in own if label not in labels]
        if unknown and self.numbered and not all(label.isdecimal() for label in labels):
            return self.named(labels).matched_to(labels)
        if unknown and not others:
            raise DataError(
                f"The data has classes that the model lacks: {listed(unknown)}. "
                f"Its classes are: {listed(labels)}."
            )
        labels = [*labels, *unknown]
        index = np.array([labels.index(label) for label in own], np.intp)
        splits = {
            name: split if split.targets is None else replace(split, targets=index[split.targets])
            for name, split in self.splits.items()
        }
        return Dataset(list(labels), splits)


def joined(datasets: Sequence[Dataset]) -> Dataset:
    """Each split of them all. Either every one has labels, or none. Classes are matched by name."""
    names: list[str] = []
    for label in (label for each in datasets for label in each.labels):
        names += [] if same_class(label, names) in names else [label]
    names.sort(key=natural_order)
    matched, splits = [each.matched_to(names) for each in datasets], {}
    for name in dict.fromkeys(name for each in matched for name in each.splits):
        parts = [each.splits[name] for each in matched if name in each.splits]
        parts = [part for part in parts if part.targets is not None] or parts
        targets = [part.targets for part in parts if part.targets is not None]
        pictures = [picture for part in parts for picture in part.pictures]
        splits[name] = Split(pictures, np.concatenate(targets) if targets else None)
    return Dataset(names, splits, all(each.numbered for each in datasets))


def absent(labels: Sequence[str], targets: Indices) -> list[str]:
    return [labels[target] for target in np.setdiff1d(range(len(labels)), targets)]


def split_named_in(name: str) -> str | None:
    """The split that a name such as `Training_Set`, `seg_test` or `valid.csv` stands for."""
    spaced = re.sub("([a-z])([A-Z])", r"\1 \2", name)
    words = re.findall("[a-z]+", re.sub("(data)?(set)?$", "", spaced.lower()))
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def same_class(label: str, known: Sequence[str]) -> str:
    """The one name in `known` that differs from `label` by letter case at most, else `label`."""
    alike = [label] if label in known else [n for n in known if folded(n) == folded(label)]
    return alike[0] if len(alike) == 1 and label[1:] else label
