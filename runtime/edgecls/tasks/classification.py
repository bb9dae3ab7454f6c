"""Scores for a set of answers, the same in training and on the device."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgecls.arrays import Indices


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
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy."""
        z, n, p = 1.96, self.count, self.accuracy
        middle, reach = p + z**2 / (2 * n), z * math.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
        return (middle - reach) / (1 + z**2 / n), (middle + reach) / (1 + z**2 / n)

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
    """Errors have pixels from 0 to 1. A figure is None where the data cannot give it."""

    count: int
    mse: float
    noisy_mse: float | None = None  # of the pictures as they went in, if noise was added
    auroc: float | None = None
    false_alarms: float | None = None  # the share of normal pictures that were called anomalies
    detected: float | None = None  # the share of anomalies that were

    @property
    def psnr(self) -> float:
        return _psnr(self.mse)

    @property
    def gain_db(self) -> float | None:
        return None if self.noisy_mse is None else self.psnr - _psnr(self.noisy_mse)

    def to_json(self) -> dict[str, Any]:
        figures = asdict(self) | {"psnr": self.psnr, "gain_db": self.gain_db}
        return {name: value for name, value in figures.items() if value is not None}


def area_under_roc(normal_scores: ArrayLike, anomaly_scores: ArrayLike) -> float:
    """The chance that an anomaly scores above a normal picture. A tie counts as a half."""
    normal = np.sort(normal_scores)
    below, not_above = (np.searchsorted(normal, anomaly_scores, s) for s in ("left", "right"))
    return float(np.mean(below + not_above)) / (2 * len(normal))


def _psnr(mse: float) -> float:
    return -10 * math.log10(max(mse, 1e-10))
