"""How often a classifier is right."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgecls.arrays import Indices
from edgecls.display.numbers import metric
from edgecls.errors import DataError
from edgecls.tasks.classification import Classification
from edgecls.tasks.task import SCORES, Exam

_MOST_CONFUSION_COLUMNS = 12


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

    def table(self) -> list[list[str]]:
        shown = self.labels if len(self.labels) <= _MOST_CONFUSION_COLUMNS else []
        rows = [
            [
                label,
                str(figures["count"]),
                *(metric(name, figures[name]) for name in ("precision", "recall")),
                *map(str, called[: len(shown)]),
            ]
            for (label, figures), called in zip(self.per_class.items(), self.confusion, strict=True)
            if shown or figures["count"]
        ]
        return [["class", "pictures", "precision", "recall", *(f"→{n[:10]}" for n in shown)], *rows]

    def lines(self) -> list[str]:
        return [f"accuracy {self.accuracy:.2%} on {self.count:,} pictures"]


def evaluate(task: Classification, exam: Exam) -> ClassifierScores:
    dataset = exam.dataset.matched_to(task.labels)
    split = dataset.to_evaluate()
    if split.targets is None:
        raise DataError(
            "The pictures to evaluate have no labels. Put them in one folder for each class, "
            "or label them with `edgecls predict`."
        )
    rows, positions = exam.for_each(lambda pixels: exam.infer(pixels)[SCORES], split)
    dataset.check_classes_readable(split, positions)
    return ClassifierScores.of(task.labels, split.targets[positions], np.argmax(rows, axis=1))
