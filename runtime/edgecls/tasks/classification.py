"""Classification: one label for a picture, out of several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from edgecls.arrays import Floats, Indices, Outputs, Pixels
from edgecls.display.numbers import metric
from edgecls.errors import DataError, OptionError
from edgecls.system.records import RecordError
from edgecls.tasks.task import SCORES, Exam, Task

_MOST_CONFUSION_COLUMNS = 12


@dataclass(frozen=True)
class Classification(Task):
    name = "classification"
    noun = "a classifier"
    options = ("min_accuracy",)
    scores_classes = True
    without_network = "It is a classifier. Train with --arch conv-autoencoder."

    def check(self) -> None:
        if not self.labels:
            raise RecordError("has no labels")

    def check_saving(self, min_score: float) -> None:
        if not min_score:
            raise OptionError("--save keeps what scores under --min-score. Try --min-score 0.8.")

    def answer(
        self, outputs: Outputs, pixels: Pixels | None, min_score: float = 0.0
    ) -> "Prediction":
        probabilities = outputs[SCORES]
        best = probabilities.argmax()
        score = probabilities.item(best)
        label = self.labels[best] if score >= min_score else None
        return Prediction(label, score, self.labels, probabilities)

    def smoothed(self, recent: Sequence["Prediction"], min_score: float) -> "Prediction":
        mean = np.mean([each.probabilities for each in recent], axis=0)
        return self.answer({SCORES: mean}, None, min_score)

    def columns(self, top: int) -> list[str]:
        ranks = range(2, min(top, len(self.labels)) + 1)
        return ["label", "score", *(f"{name}_{n}" for n in ranks for name in ("label", "score"))]

    def evaluate(self, exam: Exam) -> "ClassifierScores":
        dataset = exam.dataset.matched_to(self.labels)
        split = dataset.to_evaluate()
        if split.targets is None:
            raise DataError(
                "The pictures to evaluate have no labels. Put them in one folder for each class, "
                "or label them with `edgecls predict`."
            )
        rows, positions = exam.for_each(lambda pixels: exam.infer(pixels)[SCORES], split)
        dataset.check_classes_readable(split, positions)
        return ClassifierScores.of(self.labels, split.targets[positions], np.argmax(rows, axis=1))

    def difference(self, ours: Outputs, theirs: Outputs) -> float:
        return float(np.abs(ours[SCORES] - theirs[SCORES]).max())


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    """A classifier's answer. `probabilities` is in the order of `labels`."""

    label: str | None  # None under the least score that was asked for
    score: float
    labels: list[str] = field(repr=False)
    probabilities: Floats = field(repr=False)
    error: ClassVar[None] = None

    @property
    def guess(self) -> str:
        """The best class, however low its score."""
        return self.labels[self.probabilities.argmax()]

    @property
    def is_worth_saving(self) -> bool:
        return self.label is None

    @property
    def scores(self) -> dict[str, float]:
        """Every label's score, best first."""
        return dict(self.top(len(self.labels)))

    def top(self, count: int) -> list[tuple[str, float]]:
        best = np.argsort(-self.probabilities, kind="stable")[:count]
        return [(self.labels[index], self.probabilities.item(index)) for index in best]

    def to_json(self, top: int = 5) -> dict[str, Any]:
        return {
            "label": self.label,
            "score": round(self.score, 6),
            "top": [{"label": name, "score": round(score, 6)} for name, score in self.top(top)],
        }

    def text(self, top: int) -> str:
        guesses = ", ".join(f"{name} {score:.1%}" for name, score in self.top(top))
        return f"unsure ({guesses})" if self.label is None else guesses

    def cells(self, top: int) -> dict[str, Any]:
        cells = {"label": self.label, "score": round(self.score, 6)}
        for rank, (name, score) in enumerate(self.top(top)[1:], 2):
            cells |= {f"label_{rank}": name, f"score_{rank}": round(score, 6)}
        return cells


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
