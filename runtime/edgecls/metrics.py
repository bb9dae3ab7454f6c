"""Scores for a set of answers, the same in training and on the device."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgecls.datasets.dataset import Indices


@dataclass(frozen=True)
class ClassifierScores:
    """`confusion[i, j]` counts the pictures of class `i` that were called `j`."""

    labels: list[str]
    confusion: Indices

    @classmethod
    def of(cls, labels: list[str], truth: ArrayLike, answers: ArrayLike) -> "ClassifierScores":
        cells = np.asarray(truth) * len(labels) + np.asarray(answers)
        counts = np.bincount(cells, minlength=len(labels) ** 2)
        return cls(labels, counts.reshape(len(labels), -1))

    @property
    def count(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return int(self.confusion.trace()) / self.count

    @property
    def per_class(self) -> dict[str, dict[str, Any]]:
        """Precision or recall is None where it would divide by zero."""
        matrix = self.confusion
        columns = (matrix.diagonal().tolist(), matrix.sum(1).tolist(), matrix.sum(0).tolist())
        return {
            label: {
                "count": present,
                "precision": right / called if called else None,
                "recall": right / present if present else None,
            }
            for label, right, present, called in zip(self.labels, *columns, strict=True)
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "accuracy": self.accuracy,
            "labels": self.labels,
            "per_class": self.per_class,
            "confusion": self.confusion.tolist(),
        }


@dataclass(frozen=True)
class AutoencoderScores:
    """Mean squared error, with pixels from 0 to 1."""

    count: int
    mse: float

    @property
    def psnr(self) -> float:
        return -10 * math.log10(max(self.mse, 1e-10))

    def to_json(self) -> dict[str, Any]:
        return {"count": self.count, "mse": self.mse, "psnr": self.psnr}
