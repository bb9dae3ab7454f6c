"""From DATA and the settings to the examples that a network is fitted on."""

import os
from dataclasses import dataclass, replace

import numpy as np

from edgecls.datasets import Dataset, Split, read_dataset
from edgecls.datasets.dataset import absent, same_class
from edgecls.datasets.quality.findings import Findings
from edgecls.datasets.quality.survey import Survey, survey
from edgecls.display.numbers import listed
from edgecls.errors import DataError, OptionError
from edgecls.modelfile.manifest import CLASSIFIER
from edgecls.preprocessing.spec import InputSpec
from edgecls.tasks.autoencoder import normal_class
from edgecls_train.architectures import Architecture
from edgecls_train.backend import keras
from edgecls_train.console import progress, say
from edgecls_train.data.augmentation import safe_to_mirror
from edgecls_train.data.examples import Examples, decode_split, sample_of
from edgecls_train.data.input_spec import choose_input
from edgecls_train.data.splits import group_pictures, hold_out, without_leaks
from edgecls_train.fit.loop import History
from edgecls_train.fit.recipe import Recipe
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers

_FAST_PICTURES = 600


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
    held_out: Answers | None = None  # the search's, for far more pictures than validation has


def read_data(
    data: str | os.PathLike[str], task: str, settings: Settings
) -> tuple[Dataset, str | None]:
    """The splits that training uses, and the class that an autoencoder takes as normal."""
    dataset, normal = _read(data, settings), None
    if task == CLASSIFIER or "train" not in dataset.splits:
        dataset.check_trainable(str(data))
    else:
        normal = settings.normal or normal_class(dataset.labels)
        normal = normal and same_class(normal, dataset.labels)
        if normal and normal not in dataset.labels:
            known = listed(dataset.labels) or "none"
            raise OptionError(f"--normal {normal} is not one of the data's classes: {known}.")
    splits = _usable(dataset, task, normal)
    if "train" not in splits:
        raise DataError(f"{data} has no training pictures of {normal!r}.")
    if settings.test:
        other = _read(settings.test, settings)
        other = other.matched_to(dataset.labels) if task == CLASSIFIER else other
        other = replace(other, splits={"test": other.to_evaluate()})
        if task == CLASSIFIER and other.splits["test"].targets is None:
            raise DataError(
                f"--test {settings.test} has no labels. Give it a folder for each class."
            )
        splits |= _usable(other, task, normal)
    if settings.fast:
        count = max(_FAST_PICTURES, 10 * len(dataset.labels))
        splits = {name: sample_of(split, count, settings.seed) for name, split in splits.items()}
    return (replace(dataset, splits=splits) if task == CLASSIFIER else Dataset([], splits)), normal


def checked(dataset: Dataset) -> tuple[Survey, Findings]:
    """What `edgecls check` finds."""
    with progress("Checking", sum(map(len, dataset.splits.values()))) as report:
        seen = survey(dataset, lambda done: report(done, "") if done % 64 == 0 else None)
    for error in seen.errors.values():
        say(f"Left out: {error}")
    findings = Findings.of(seen)
    if remarks := list(findings.remarks(examples=0)):
        say(f"{' '.join(remarks)} `edgecls check` has the details.")
    return seen, findings


def make_problem(seen: Survey, architecture: Architecture, settings: Settings) -> Problem:
    dataset, groups = seen.readable_part(), group_pictures(seen)
    if dataset.labels:
        dataset.check_trainable("The readable data")
        seen.check_classes_differ()
    spec, small = choose_input(dataset.splits["train"], architecture, settings)
    decoded = {
        name: decode_split(split, spec, name, groups[seen.readable & (seen.splits == name)])
        for name, split in dataset.splits.items()
    }
    labels, seed = dataset.labels, settings.seed
    if "val" in decoded:
        training, validation = without_leaks(decoded["train"], decoded["val"], labels, seed)
    else:
        training, validation = hold_out(decoded["train"], labels, seed)
    if unchecked := absent(labels, validation.targets):
        say(f"Validation has no pictures of, and so says nothing about: {listed(unchecked)}.")
    mirror = safe_to_mirror(labels, spec.channels, dataset.numbered)
    return Problem(labels, spec, mirror, training, validation, decoded.get("test"), small)


def _read(data: str | os.PathLike[str], settings: Settings) -> Dataset:
    return read_dataset(
        data,
        settings.labels,
        settings.bgr,
        file_column=settings.file_column,
        label_column=settings.label_column,
    )


def _usable(dataset: Dataset, task: str, normal: str | None) -> dict[str, Split]:
    """A classifier's labelled splits, or an autoencoder's normal pictures without labels."""
    splits = {}
    for name, split in dataset.splits.items():
        if task == CLASSIFIER and split.targets is None:
            say(f"Not using the {name} pictures, which have no labels.")
            continue
        if normal and split.targets is not None:
            is_normal = np.array(dataset.labels) == same_class(normal, dataset.labels)
            split = split.take(np.flatnonzero(is_normal[split.targets]))
        if len(split):
            splits[name] = split if task == CLASSIFIER else replace(split, targets=None)
    return splits
