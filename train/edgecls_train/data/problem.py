"""From DATA and the settings to the examples that a network is fitted on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecls.datasets import Dataset, read_dataset
from edgecls.datasets.dataset import absent, joined
from edgecls.datasets.folders import expand_folders
from edgecls.datasets.quality.findings import Findings
from edgecls.datasets.quality.survey import Survey, survey
from edgecls.display.numbers import listed
from edgecls.errors import DataError, OptionError
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.spec import Crop, InputSpec
from edgecls.preprocessing.unreadable import readable
from edgecls.system.terminal import say
from edgecls.tasks import TASKS
from edgecls.tasks.classification import Classification
from edgecls.tasks.defects import DefectDetection
from edgecls_train.architectures import Architecture
from edgecls_train.data.augmentation import Augmentation, safe_to_mirror
from edgecls_train.data.examples import Examples, sample_of
from edgecls_train.data.input_spec import choose_input
from edgecls_train.data.splits import Past, hold_out, without_leaks
from edgecls_train.scenes.differences import ClassViews
from edgecls_train.scenes.grouping import Scenery
from edgecls_train.settings import Settings
from edgecls_train.tasks import TRAININGS, Training

_FAST_PICTURES = 600
_UNLABELLED_PER_EFFORT = 3000
_NUDGES = Augmentation(zoom=0.03, shift=0.015)  # no camera is perfectly fixed


@dataclass(frozen=True)
class Problem:
    task: Training
    spec: InputSpec
    mirror: bool
    training: Examples
    validation: Examples
    test: Examples | None
    small: bool  # the pictures all have `spec`'s size, or --size asks for one as small
    scenery: Scenery = field(default_factory=Scenery)
    variation: Augmentation = field(default_factory=Augmentation)  # that no answer should depend on
    parts: list[Crop] = field(default_factory=list)  # of a fixed view, in which the classes differ
    unlabelled: list[Source] = field(default_factory=list)
    learned_scenes: list[int] = field(default_factory=list)  # by the run that it starts from

    @property
    def labels(self) -> list[str]:
        return self.task.task.labels

    def at(self, spec: InputSpec) -> "Problem":
        training, validation = self.training.at(spec), self.validation.at(spec)
        test = self.test and self.test.at(spec)
        return replace(self, spec=spec, training=training, validation=validation, test=test)

    @property
    def unseen(self) -> NDArray[np.bool_]:
        """For each validation picture, whether training has nothing of its scene."""
        known = np.isin(self.validation.scenes, [*self.training.scenes, *self.learned_scenes])
        return ~known & ~np.isin(self.validation.targets, self.scenery.lone)


def read_data(
    data: Sequence[str | os.PathLike[str]], task: str | None, settings: Settings
) -> tuple[Dataset, Training]:
    """The splits that training uses, and how it learns from them. The data may decide the task."""
    dataset, name = _read_all(data, settings), " with ".join(map(str, data))
    for_defects = dataset.has_only_good_training or settings.normal or settings.false_alarms
    task = task or (DefectDetection if for_defects else Classification).name
    check_settings(task, settings)
    training = TRAININGS[task].for_data(dataset, name, settings)
    splits = training.usable(dataset)
    if "train" not in splits:
        raise DataError(f"{name} has no images to train {training.task.noun} on.")
    splits |= {name: splits[name].without_model_labels() for name in splits.keys() - {"train"}}
    if settings.test:
        splits |= training.test_split(_read(settings.test, settings), settings.test)
    if settings.fast:
        count = max(_FAST_PICTURES, 10 * len(dataset.labels))
        splits = {name: sample_of(split, count, settings.seed) for name, split in splits.items()}
    labels = training.task.labels
    return Dataset(labels, splits, dataset.numbered and labels == dataset.labels), training


def check_settings(task: str, settings: Settings) -> None:
    """Refuse those that are for other tasks."""
    others = {name for each in TRAININGS.values() for name in each.settings}
    for name in sorted(others - set(TRAININGS[task].settings)):
        if getattr(settings, name):
            suited = [
                TASKS[other].noun for other, each in TRAININGS.items() if name in each.settings
            ]
            raise OptionError(
                f"--{name.replace('_', '-')} is for {' or '.join(suited)}, and this run trains "
                f"{TASKS[task].noun}. Drop it, or choose another --arch or --task."
            )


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
    seen: Survey,
    task: Training,
    architecture: Architecture,
    settings: Settings,
    past: Past | None = None,
) -> Problem:
    dataset = seen.readable_part()
    task.check_survey(seen, dataset)
    spec, small = choose_input(dataset.splits["train"], architecture, settings)
    if past:
        spec = replace(spec, resize=past.spec.resize)
    grouping = task.grouping(seen, spec, settings)
    decoded = grouping.decoded(seen, dataset, spec)
    labels, seed = dataset.labels, settings.seed
    if "val" in decoded:
        training, validation = without_leaks(decoded["train"], decoded["val"], labels, seed, past)
    else:
        training, validation = hold_out(decoded["train"], labels, seed, past)
    if unchecked := absent(labels, validation.targets):
        say(
            "These classes have no validation images, so their accuracy is not measured: "
            f"{listed(unchecked)}."
        )
    fixed = grouping.scenery.fixed_camera and "light" in task.settings
    mirror = safe_to_mirror(labels, spec.channels, dataset.numbered) and not fixed
    variation, parts = Augmentation(light=settings.light or 0.0), []
    if fixed:
        views = ClassViews(training, spec)
        variation, parts = _variation(views, settings), views.parts
    splits = training, validation, decoded.get("test")
    unlabelled = _unlabelled(settings)
    learned = np.unique(training.scenes[past.of(training)[0]]).tolist() if past else []
    return Problem(
        task, spec, mirror, *splits, small, grouping.scenery, variation, parts, unlabelled, learned
    )


def _unlabelled(settings: Settings) -> list[Source]:
    """The readable ones of an even sample. Any folders that they are in mean nothing."""
    if not settings.unlabelled:
        return []
    if not Path(settings.unlabelled).is_dir():
        raise DataError(
            f"--unlabelled takes a folder of images, and {settings.unlabelled} is none."
        )
    files = [*map(Path, expand_folders([settings.unlabelled]))]
    most = round(_UNLABELLED_PER_EFFORT * settings.effort)
    if len(files) > most:
        say(f"Using {most:,} of {len(files):,} unlabelled images. A higher --effort uses more.")
        files = [files[at * len(files) // most] for at in range(most)]
    return [files[at] for at in readable(files, "Reading unlabelled images")]


def _variation(views: ClassViews, settings: Settings) -> Augmentation:
    """What a fixed camera will meet on other days."""
    light = settings.light
    if light is None:
        light = 0.0 if views.differ_only_in_light else 1.0
        told = "so training varies the light" if light else "but the classes differ only in light"
        say(f"The images come from a fixed camera, {told}. --light sets how much it is varied.")
    return replace(_NUDGES, light=light, subject=views.parts[0] if len(views.parts) == 1 else None)


def _read_all(data: Sequence[str | os.PathLike[str]], settings: Settings) -> Dataset:
    datasets = [_read(each, settings) for each in data]
    flat = [name for name, each in zip(data, datasets, strict=True) if not each.labels]
    if 0 < len(flat) < len(data):
        raise DataError(
            f"{flat[0]} has no labels, and the other data has. Sort it with `edgecls label`, or "
            "give it as --unlabelled."
        )
    return joined(datasets) if len(datasets) > 1 else datasets[0]


def _read(data: str | os.PathLike[str], settings: Settings) -> Dataset:
    return read_dataset(
        data,
        settings.labels,
        settings.bgr,
        file_column=settings.file_column,
        label_column=settings.label_column,
    )
