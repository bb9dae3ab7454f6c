"""Scoring a model on a data set."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from edgecls.arrays import Indices
from edgecls.datasets import Dataset, Split, read_dataset
from edgecls.model import Model
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.unreadable import each_readable
from edgecls.system.parallel import ordered_map
from edgecls.tasks.task import Exam


def evaluate(
    model: Model,
    data: Dataset | str | os.PathLike[str],
    *,
    normal: str | None = None,
    noise: float = 0.0,
) -> Any:
    """Score `model` on the test split, else on the validation split, else on everything.

    A few unreadable pictures are logged and not counted. Many are an error. `normal` names the
    class that is no anomaly, and `noise` is added to what an autoencoder sees. The scores are the
    task's own: `ClassifierScores`, `DefectScores` or `AutoencoderScores`.
    """
    model.task.accept(normal=normal, noise=noise or None)
    dataset = data if isinstance(data, Dataset) else read_dataset(data, needed="test")
    spec = model.manifest.input

    def for_each(function: Callable[[Source], Any], split: Split) -> tuple[list[Any], Indices]:
        pictures = split.pictures
        if isinstance(pictures, np.ndarray) and spec.needs_no_work(pictures.shape[1:]):
            return list(ordered_map(function, pictures, model.workers)), np.arange(len(pictures))
        scored = each_readable(function, pictures, "Scoring", model.workers)
        positions, rows = zip(*scored, strict=True)
        return list(rows), np.array(positions)

    return model.task.evaluate(Exam(dataset, spec, model, for_each, normal, noise))
