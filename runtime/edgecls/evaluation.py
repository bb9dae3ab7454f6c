"""Scoring a model on a data set."""

import logging
import os
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from edgecls.arrays import Indices, Pixels
from edgecls.batching import infer_in_batches
from edgecls.datasets import Dataset, Split, read_dataset
from edgecls.datasets.archives import as_user_knows
from edgecls.datasets.dataset import check_classes_readable, check_readable, same_class
from edgecls.display.numbers import listed
from edgecls.errors import DataError, OptionError, PictureError
from edgecls.model import Model
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.resize import preprocess
from edgecls.system.parallel import core_count, ordered_map
from edgecls.tasks.autoencoder import normal_class, rebuilding_error, with_noise
from edgecls.tasks.classification import AutoencoderScores, ClassifierScores, area_under_roc

Row = TypeVar("Row")


def evaluate(
    model: Model,
    data: Dataset | str | os.PathLike[str],
    *,
    normal: str | None = None,
    noise: float = 0.0,
) -> ClassifierScores | AutoencoderScores:
    """Score `model` on the test split, else on the validation split, else on everything.

    A few unreadable pictures are logged and not counted. Many are an error. For an autoencoder,
    `normal` names the class that is no anomaly, and `noise` is added to what it sees.
    """
    dataset = data if isinstance(data, Dataset) else read_dataset(data, needed="test")
    if not model.labels:
        return _autoencoder_scores(model, dataset, normal, noise)
    if normal or noise:
        raise OptionError("--normal and --noise are for autoencoders, and this is a classifier.")
    split = dataset.matched_to(model.labels).to_evaluate()
    if split.targets is None:
        raise DataError(
            "The pictures to evaluate have no labels. Put them in one folder for each class, "
            "or label them with `edgecls predict`."
        )
    if (together := infer_in_batches(model, split.pictures)) is not None:
        return ClassifierScores.of(model.labels, split.targets, together.argmax(axis=1))
    outputs, positions = _for_each(model.infer, model, split)
    check_classes_readable(model.labels, split.targets, positions)
    return ClassifierScores.of(model.labels, split.targets[positions], np.argmax(outputs, axis=1))


def _autoencoder_scores(
    model: Model, dataset: Dataset, normal: str | None, noise: float
) -> AutoencoderScores:
    if normal and same_class(normal, dataset.labels) not in dataset.labels:
        known = listed(dataset.labels) or "none"
        raise OptionError(f"--normal {normal} is not one of the data's classes: {known}.")

    def errors(clean: Pixels) -> tuple[float, float, float]:
        if not noise:
            return *rebuilding_error(model.infer(clean), clean), 0.0
        # Seeded by the picture, so that the figure does not depend on the order of the threads.
        noisy = with_noise(clean, noise, np.random.default_rng(zlib.crc32(clean.tobytes())))
        before, _ = rebuilding_error(noisy / np.float32(255), clean)
        return *rebuilding_error(model.infer(noisy), clean), before

    split = dataset.to_evaluate()
    rows, positions = _for_each(errors, model, split)
    mse, score, noisy_mse = np.array(rows).T
    scores = AutoencoderScores(len(rows), float(mse.mean()), float(noisy_mse.mean()) or None)

    named = [same_class(n, dataset.labels) for n in (normal, model.manifest.normal) if n]
    normal = next((n for n in named if n in dataset.labels), normal_class(dataset.labels))
    if normal is None or split.targets is None:
        return scores
    is_normal = split.targets[positions] == dataset.labels.index(normal)
    if is_normal.all() or not is_normal.any():
        return scores
    scores = replace(scores, auroc=area_under_roc(score[is_normal], score[~is_normal]))
    if (threshold := model.manifest.threshold) is None:
        return scores
    false_alarms, detected = (np.mean(score[kind] > threshold) for kind in (is_normal, ~is_normal))
    return replace(scores, false_alarms=float(false_alarms), detected=float(detected))


def _for_each(
    function: Callable[[Pixels], Row], model: Model, split: Split
) -> tuple[list[Row], Indices]:
    """`function` of each readable picture's pixels, and the positions of those pictures."""
    spec, pictures = model.manifest.input, split.pictures
    workers = max(1, core_count() // model.threads)
    if isinstance(pictures, np.ndarray) and pictures.shape[1:] == spec.shape and spec.whole:
        return list(ordered_map(function, pictures, workers)), np.arange(len(pictures))

    def from_source(source: Source) -> Row | None:
        try:
            return function(preprocess(source, spec))
        except PictureError as error:
            logging.getLogger("edgecls").warning("%s", as_user_knows(error))
            return None

    rows = list(ordered_map(from_source, pictures, workers))
    positions = np.flatnonzero([row is not None for row in rows])
    check_readable(len(split) - len(positions), len(split), "pictures")
    return [row for row in rows if row is not None], positions
