"""Scoring a model on a data set."""

import logging
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from edgecls.datasets import Dataset, Split, read_dataset
from edgecls.errors import DataError
from edgecls.manifest import CLASSIFIER
from edgecls.metrics import AutoencoderScores, ClassifierScores
from edgecls.model import Model


def evaluate(
    model: Model, data: Dataset | str | os.PathLike[str]
) -> ClassifierScores | AutoencoderScores:
    """Score `model` on the test split if there is one, else on everything.

    Unreadable pictures are logged and not counted.
    """
    dataset = data if isinstance(data, Dataset) else read_dataset(data)
    if model.manifest.task != CLASSIFIER:
        errors = [r.mse for split in _splits(dataset) for _, r in _answers(model, split)]
        return AutoencoderScores(len(errors), float(np.mean(errors)))

    index = {label: number for number, label in enumerate(model.labels)}
    truth, answers = [], []
    for split in _splits(dataset.matched_to(model.labels)):
        if split.targets is None:
            raise DataError(
                "The pictures to evaluate have no labels. Put them in one folder for each class, "
                "or label them with `edgecls predict`."
            )
        targets = split.targets.tolist()
        for position, result in _answers(model, split):
            truth.append(targets[position])
            answers.append(index[result.label])
    return ClassifierScores.of(model.labels, truth, answers)


def _splits(dataset: Dataset) -> list[Split]:
    return [dataset.splits["test"]] if "test" in dataset.splits else [*dataset.splits.values()]


def _answers(model: Model, split: Split) -> Iterator[tuple[int, Any]]:
    unreadable = 0
    for position, result in enumerate(model.predict_many(split.pictures)):
        if result.error:
            logging.getLogger("edgecls").warning("%s", result.error)
            unreadable += 1
        else:
            yield position, result
    if unreadable == len(split):
        raise DataError(f"None of the {unreadable} pictures could be read.")
