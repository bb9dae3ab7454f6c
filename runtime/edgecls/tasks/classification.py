"""Classification: one label for a picture, out of several."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from edgecls.arrays import Floats, Outputs, Pixels
from edgecls.errors import OptionError
from edgecls.system.records import RecordError
from edgecls.tasks.task import SCORES, Exam, Task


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

    def evaluate(self, exam: Exam) -> Any:
        from edgecls.tasks.scores.classification import evaluate

        return evaluate(self, exam)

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
