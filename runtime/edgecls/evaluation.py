"""Scoring a model on a data set."""

import logging
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from edgecls.datasets import Dataset, Split, read_dataset
from edgecls.datasets.dataset import check_readable
from edgecls.errors import DataError
from edgecls.manifest import CLASSIFIER
from edgecls.metrics import AutoencoderScores, ClassifierScores
from edgecls.model import Model


def evaluate(
    model: Model, data: Dataset | str | os.PathLike[str]
) -> ClassifierScores | AutoencoderScores:
    """Score `model` on the test split if there is one, else on everything.

    A few unreadable pictures are logged and not counted. Many are an error.
    """
    dataset = data if isinstance(data, Dataset) else read_dataset(data)
    if model.manifest.task != CLASSIFIER:
        errors = [result.mse for _, result in _answers(model, dataset.to_evaluate())]
        return AutoencoderScores(len(errors), float(np.mean(errors)))

    split = dataset.matched_to(model.labels).to_evaluate()
    if split.targets is None:
        raise DataError(
            "The pictures to evaluate have no labels. Put them in one folder for each class, "
            "or label them with `edgecls predict`."
        )
    index = {label: number for number, label in enumerate(model.labels)}
    answers = {position: index[result.label] for position, result in _answers(model, split)}
    return ClassifierScores.of(model.labels, split.targets[list(answers)], [*answers.values()])


def _answers(model: Model, split: Split) -> Iterator[tuple[int, Any]]:
    unreadable = 0
    for position, result in enumerate(model.predict_many(split.pictures)):
        if result.error:
            logging.getLogger("edgecls").warning("%s", result.error)
            unreadable += 1
        else:
            yield position, result
    check_readable(unreadable, len(split), "pictures")
