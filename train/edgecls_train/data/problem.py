"""From DATA and the settings to the examples that a network is fitted on."""

import os
from dataclasses import dataclass

from edgecls.datasets import Dataset, read_dataset
from edgecls.datasets.dataset import absent
from edgecls.datasets.quality.findings import Findings
from edgecls.datasets.quality.survey import Survey, survey
from edgecls.display.numbers import listed
from edgecls.errors import DataError
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.terminal import say
from edgecls_train.architectures import Architecture
from edgecls_train.backend import keras
from edgecls_train.data.augmentation import safe_to_mirror
from edgecls_train.data.examples import Examples, decode_split, sample_of
from edgecls_train.data.input_spec import choose_input
from edgecls_train.data.splits import group_pictures, hold_out, without_leaks
from edgecls_train.fit.loop import History
from edgecls_train.fit.recipe import Recipe
from edgecls_train.settings import Settings
from edgecls_train.tasks import TRAININGS, Answers, Training

_FAST_PICTURES = 600


@dataclass(frozen=True)
class Problem:
    task: Training
    spec: InputSpec
    mirror: bool
    training: Examples
    validation: Examples
    test: Examples | None
    small: bool  # the pictures all have `spec`'s size, or --size asks for one as small

    @property
    def labels(self) -> list[str]:
        return self.task.task.labels

    def at(self, spec: InputSpec) -> "Problem":
        splits = self.training.at(spec), self.validation.at(spec), self.test and self.test.at(spec)
        return Problem(self.task, spec, self.mirror, *splits, self.small)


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
) -> tuple[Dataset, Training]:
    """The splits that training uses, and how it learns from them."""
    dataset = _read(data, settings)
    training = TRAININGS[task].for_data(dataset, str(data), settings)
    splits = training.usable(dataset)
    if "train" not in splits:
        raise DataError(f"{data} has no pictures to train {training.task.noun} on.")
    if settings.test:
        splits |= training.test_split(_read(settings.test, settings), settings.test)
    if settings.fast:
        count = max(_FAST_PICTURES, 10 * len(dataset.labels))
        splits = {name: sample_of(split, count, settings.seed) for name, split in splits.items()}
    labels = training.task.labels
    return Dataset(labels, splits, dataset.numbered and labels == dataset.labels), training


def checked(dataset: Dataset) -> tuple[Survey, Findings]:
    """What `edgecls check` finds."""
    seen = survey(dataset)
    for error in seen.errors.values():
        say(f"Left out: {error}")
    findings = Findings.of(seen)
    if remarks := list(findings.remarks(examples=0)):
        say(f"{' '.join(remarks)} `edgecls check` has the details.")
    return seen, findings


def make_problem(
    seen: Survey, task: Training, architecture: Architecture, settings: Settings
) -> Problem:
    dataset, groups = seen.readable_part(), group_pictures(seen)
    task.check_survey(seen, dataset)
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
    return Problem(task, spec, mirror, training, validation, decoded.get("test"), small)


def _read(data: str | os.PathLike[str], settings: Settings) -> Dataset:
    return read_dataset(
        data,
        settings.labels,
        settings.bgr,
        file_column=settings.file_column,
        label_column=settings.label_column,
    )
