"""How often a classifier is right, and what it leaves without a label."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Indices
from edgecls.display.numbers import listed
from edgecls.errors import DataError
from edgecls.tasks.classification import Classification
from edgecls.tasks.scores.confusion import Confusion
from edgecls.tasks.scores.mistakes import mistake_lines
from edgecls.tasks.task import SCORES, Exam

_MIN_SCORES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95)


class Outcome(NamedTuple):
    """What the model made of one picture."""

    input: str
    truth: str
    known: bool  # the model has that class
    guess: str
    score: float
    rejected: bool

    @property
    def is_right(self) -> bool:
        """It got its own label or, if the model lacks its class, none."""
        return self.guess == self.truth and not self.rejected if self.known else self.rejected

    @property
    def answer(self) -> str:
        return "no label" if self.rejected else f"{self.guess} ({self.score:.0%})"

    def to_json(self) -> dict[str, Any]:
        label, score = None if self.rejected else self.guess, round(self.score, 6)
        about = {"input": self.input, "truth": self.truth}
        return about | {"label": label, "guess": self.guess, "score": score}


@dataclass(frozen=True)
class ClassifierScores(Confusion):
    """The confusion, and all figures from it, are of best guesses for the model's own classes."""

    classes: list[str]  # the model's, and then those that only the data has
    truths: Indices
    guesses: Indices
    scores: Floats
    rejections: NDArray[np.bool_]
    name_of: Callable[[int], str]

    @property
    def _known(self) -> NDArray[np.bool_]:
        return self.truths < len(self.labels)

    @property
    def outcomes(self) -> list[Outcome]:
        return [*map(self._outcome, range(len(self.truths)))]

    def _outcome(self, at: int) -> Outcome:
        truth, guess = self.truths[at], self.classes[self.guesses[at]]
        about = self.name_of(at), self.classes[truth], bool(truth < len(self.labels))
        return Outcome(*about, guess, self.scores.item(at), self.rejections.item(at))

    @property
    def rejected(self) -> float | None:
        """The share of the pictures of its own classes that it calls unfamiliar."""
        return _share(self.rejections[self._known])

    @property
    def unknown(self) -> dict[str, Any] | None:
        """The classes that the model lacks, and the share of their pictures that it rejects."""
        if not (others := ~self._known).any():
            return None
        classes = [self.classes[target] for target in np.unique(self.truths[others])]
        rejected = _share(self.rejections[others])
        return {"classes": classes, "count": int(others.sum()), "rejected": rejected}

    @property
    def mistakes(self) -> list[Outcome]:
        """The surest wrong labels first, and then what should not have been rejected."""
        doubtful = np.flatnonzero((self.guesses != self.truths) | self.rejections)
        wrong = (each for each in map(self._outcome, doubtful.tolist()) if not each.is_right)
        return sorted(wrong, key=lambda each: (each.rejected, -each.score))

    @property
    def by_min_score(self) -> list[dict[str, Any]]:
        """The share of all pictures that would get a label, and the share of those labels right."""
        right, rows = self.guesses == self.truths, []
        for least in _MIN_SCORES:
            kept = ~self.rejections & (self.scores >= least)
            rows.append({"min_score": least, "kept": _share(kept), "right": _share(right[kept])})
        return rows

    def to_json(self) -> dict[str, Any]:
        names = ("count", "accuracy", "interval", "rejected", "unknown", "labels", "per_class")
        return {name: getattr(self, name) for name in names} | {
            "confusion": self.confusion.tolist(),
            "by_min_score": self.by_min_score,
            "mistakes": [each.to_json() for each in self.mistakes],
        }

    def lines(self) -> list[str]:
        lines = mistake_lines(self.mistakes, lambda m: f"{m.input}: {m.truth}, got {m.answer}")
        lines += ["", "--min-score  labelled  of those, right"]
        for row in self.by_min_score:
            right = "-" if row["right"] is None else f"{row['right']:.1%}"
            lines.append(f"{row['min_score']:11.2f}  {row['kept']:8.1%}  {right:>15}")
        lines.append("")
        if unknown := self.unknown:
            lines.append(
                f"rejected {unknown['rejected']:.1%} of {unknown['count']:,} images of classes "
                f"that the model lacks: {listed(unknown['classes'], 5)}"
            )
        if self.rejected:
            lines.append(f"rejected {self.rejected:.1%} of its own classes' images as unfamiliar")
        if interval := self.interval:
            lines.append(
                f"accuracy {self.accuracy:.2%} on {self.count:,} images "
                f"(95% interval {interval[0]:.1%} to {interval[1]:.1%})"
            )
        return lines


def evaluate(task: Classification, exam: Exam) -> ClassifierScores:
    dataset = exam.dataset.matched_to(task.labels, others=True)
    split = dataset.to_evaluate()
    if split.targets is None:
        raise DataError(
            "The images to evaluate have no labels. Put them in one folder for each class, "
            "or label them with `edgecls predict`."
        )
    outputs, positions = exam.for_each(lambda source: exam.model.look(source)[0], split)
    dataset.check_classes_readable(split, positions)
    stacked = {name: np.array([each[name] for each in outputs]) for name in task.outputs}
    truths, guesses = split.targets[positions], stacked[SCORES].argmax(axis=1)
    known = truths < len(task.labels)
    return ClassifierScores(
        task.labels,
        Confusion.of(task.labels, truths[known], guesses[known]).confusion,
        classes=dataset.labels,
        truths=truths,
        guesses=guesses,
        scores=stacked[SCORES].max(axis=1),
        rejections=task.rejections(stacked),
        name_of=lambda at: split.name(int(positions[at]), dataset.evaluated_split),
    )


def _share(flags: NDArray[np.bool_]) -> float | None:
    return float(np.mean(flags)) if len(flags) else None
