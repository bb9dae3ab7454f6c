"""Which class was taken for which."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgecls.arrays import Indices
from edgecls.display.numbers import metric
from edgecls.tasks.scores.intervals import share_interval

_MOST_CONFUSION_COLUMNS = 12


@dataclass(frozen=True)
class Confusion:
    """`confusion[i, j]` counts the pictures of class `i` whose best guess was `j`."""

    labels: list[str]
    confusion: Indices

    @classmethod
    def of(cls, labels: list[str], truth: ArrayLike, guesses: ArrayLike) -> "Confusion":
        cells = np.asarray(truth, np.intp) * len(labels) + np.asarray(guesses, np.intp)
        counts = np.bincount(cells, minlength=len(labels) ** 2)
        return cls(labels, counts.reshape(len(labels), -1))

    @property
    def count(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float | None:
        return int(self.confusion.trace()) / self.count if self.count else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.accuracy is None else share_interval(self.accuracy, self.count)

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

    def mix_ups(self, most: int) -> list[tuple[str, str, int]]:
        """The commonest: the true class, the guess, and how often."""
        wrong = self.confusion * (1 - np.eye(len(self.labels), dtype=np.intp))
        cells = [divmod(at, len(wrong)) for at in np.argsort(-wrong, None, "stable")[:most]]
        return [(self.labels[a], self.labels[b], wrong.item(a, b)) for a, b in cells if wrong[a, b]]

    def table(self) -> list[list[str]]:
        if not self.count:
            return []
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
        return [["class", "images", "precision", "recall", *(f"→{n[:10]}" for n in shown)], *rows]
