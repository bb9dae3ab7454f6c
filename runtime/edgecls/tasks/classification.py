"""Classification: one label for a picture, out of several, or none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Outputs, Pixels
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.records import RecordError
from edgecls.tasks.task import SCORES, Exam, Task

UNFAMILIARITY = "unfamiliarity"  # the output that says how unlike the training pictures one is
UNFAMILIAR, UNSURE = "unfamiliar", "unsure"
_SURE = 0.7  # `--save` keeps what scores less, unless `--min-score` is given


@dataclass(frozen=True)
class Classification(Task):
    unfamiliar_above: float | None = None  # None labels every picture
    # A quick network passes a picture on under this best score, or over this unfamiliarity.
    pass_on_below: float | None = None
    pass_on_above: float | None = None

    name = "classification"
    noun = "a classifier"
    options = ("min_accuracy", "always_label", "against")
    scores_classes = True
    without_network = "It is a classifier. Train with --arch conv-autoencoder."

    @property
    def outputs(self) -> tuple[str, ...]:
        return (SCORES,) if self.unfamiliar_above is None else (SCORES, UNFAMILIARITY)

    def check(self) -> None:
        if not self.labels:
            raise RecordError("has no labels")

    def reason_to_save(self, result: "Prediction", min_score: float) -> str | None:
        return result.reason or (UNSURE if result.score < (min_score or _SURE) else None)

    def passes_on(self, outputs: Outputs) -> bool:
        probabilities = outputs[SCORES]
        return not (
            probabilities.item(probabilities.argmax()) >= (self.pass_on_below or math.inf)
            and outputs[UNFAMILIARITY].item() <= (self.pass_on_above or 0)
        )

    def answer(
        self,
        outputs: Outputs,
        pixels: Pixels | None,
        min_score: float = 0.0,
        spec: InputSpec | None = None,
    ) -> "Prediction":
        probabilities, limit, labels = outputs[SCORES], self.unfamiliar_above, self.labels
        best = probabilities.argmax()
        score = probabilities.item(best)
        unfamiliarity = None
        if limit is not None:
            unfamiliarity = outputs[UNFAMILIARITY].item()
            if not unfamiliarity <= limit:
                return Prediction(None, score, labels, probabilities, UNFAMILIAR, unfamiliarity)
        if score >= min_score:
            return Prediction(labels[best], score, labels, probabilities, None, unfamiliarity)
        return Prediction(None, score, labels, probabilities, UNSURE, unfamiliarity)

    def rejections(self, stacked: Outputs) -> NDArray[np.bool_]:
        """Which of many pictures `answer` would call unfamiliar."""
        if self.unfamiliar_above is None:
            return np.zeros(len(stacked[SCORES]), bool)
        return ~(stacked[UNFAMILIARITY][:, 0].astype(float) <= self.unfamiliar_above)

    def smoothed(self, recent: Sequence["Prediction"], min_score: float) -> "Prediction":
        """The majority decides what is familiar. An unfamiliar frame has no say in the label."""
        voters = [each for each in recent if each.reason != UNFAMILIAR] or recent
        mean = np.mean([each.probabilities for each in voters], axis=0)
        middle = sorted(each.unfamiliarity or 0.0 for each in recent)[len(recent) // 2]
        return self.answer(
            {SCORES: mean, UNFAMILIARITY: np.array(middle, np.float32)}, None, min_score
        )

    def columns(self, top: int) -> list[str]:
        ranks = range(2, min(top, len(self.labels)) + 1)
        runners_up = [f"{name}_{n}" for n in ranks for name in ("label", "score")]
        rejection = [] if self.unfamiliar_above is None else ["reason", UNFAMILIARITY]
        return ["label", "score", *runners_up, *rejection]

    def evaluate(self, exam: Exam) -> Any:
        from edgecls.tasks.scores.classification import evaluate

        return evaluate(self, exam)

    def difference(self, ours: Outputs, theirs: Outputs) -> float:
        gap = float(np.abs(ours[SCORES] - theirs[SCORES]).max())
        if limit := self.unfamiliar_above:  # far past the limit, the figure no longer matters
            here, there = (min(each[UNFAMILIARITY].item() / limit, 2) for each in (ours, theirs))
            return max(gap, abs(here - there) / 2)
        return gap


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    """A classifier's answer. `probabilities` is in the order of `labels`."""

    label: str | None
    score: float
    labels: list[str] = field(repr=False)
    probabilities: Floats = field(repr=False)
    reason: str | None  # why there is no label: `UNFAMILIAR`, or `UNSURE` under the least score
    unfamiliarity: float | None  # the limit is near 1. None from a model that does not reject.
    error: ClassVar[None] = None

    @property
    def guess(self) -> str:
        """The best class, even where there is no label."""
        return self.labels[self.probabilities.argmax()]

    @property
    def scores(self) -> dict[str, float]:
        """Every label's score, best first."""
        return dict(self.top(len(self.labels)))

    def top(self, count: int) -> list[tuple[str, float]]:
        best = np.argsort(-self.probabilities, kind="stable")[:count]
        return [(self.labels[index], self.probabilities.item(index)) for index in best]

    def to_json(self, top: int = 5) -> dict[str, Any]:
        guesses = [{"label": name, "score": round(score, 6)} for name, score in self.top(top)]
        return self._verdict() | {"top": guesses}

    def text(self, top: int) -> str:
        guesses = ", ".join(f"{name} {score:.1%}" for name, score in self.top(top))
        return f"{self.reason} ({guesses})" if self.reason else guesses

    def cells(self, top: int) -> dict[str, Any]:
        cells = self._verdict()
        for rank, (name, score) in enumerate(self.top(top)[1:], 2):
            cells |= {f"label_{rank}": name, f"score_{rank}": round(score, 6)}
        return cells

    def _verdict(self) -> dict[str, Any]:
        verdict = {"label": self.label, "score": round(self.score, 6)}
        if self.reason:
            verdict["reason"] = self.reason
        if self.unfamiliarity is not None:
            verdict[UNFAMILIARITY] = round(self.unfamiliarity, 4)
        return verdict
