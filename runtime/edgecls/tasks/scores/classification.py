"""How often a classifier is right, and what it leaves without a label."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edgecls.display.numbers import listed
from edgecls.errors import DataError
from edgecls.tasks.classification import Classification
from edgecls.tasks.scores.confusion import Confusion
from edgecls.tasks.task import Exam

MOST_LISTED = 10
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

    outcomes: list[Outcome]

    @property
    def rejected(self) -> float | None:
        """The share of the pictures of its own classes that it calls unfamiliar."""
        return _share([each.rejected for each in self.outcomes if each.known])

    @property
    def unknown(self) -> dict[str, Any] | None:
        """The classes that the model lacks, and the share of their pictures that it rejects."""
        if not (others := [each for each in self.outcomes if not each.known]):
            return None
        classes = list(dict.fromkeys(each.truth for each in others))
        rejected = _share([each.rejected for each in others])
        return {"classes": classes, "count": len(others), "rejected": rejected}

    @property
    def mistakes(self) -> list[Outcome]:
        """The surest wrong labels first, and then what should not have been rejected."""
        wrong = (each for each in self.outcomes if not each.is_right)
        return sorted(wrong, key=lambda each: (each.rejected, -each.score))

    @property
    def by_min_score(self) -> list[dict[str, Any]]:
        """The share of all pictures that would get a label, and the share of those labels right."""
        labelled = [each for each in self.outcomes if not each.rejected]
        scores = np.array([each.score for each in labelled])
        right = np.array([each.guess == each.truth for each in labelled])
        return [
            {
                "min_score": least,
                "kept": int(np.sum(scores >= least)) / len(self.outcomes),
                "right": _share(right[scores >= least]),
            }
            for least in _MIN_SCORES
        ]

    def to_json(self) -> dict[str, Any]:
        names = ("count", "accuracy", "interval", "rejected", "unknown", "labels", "per_class")
        return {name: getattr(self, name) for name in names} | {
            "confusion": self.confusion.tolist(),
            "by_min_score": self.by_min_score,
            "mistakes": [each.to_json() for each in self.mistakes],
        }

    def lines(self) -> list[str]:
        lines = []
        if mistakes := self.mistakes:
            shown = (
                f", of which --json lists all {len(mistakes):,}" if mistakes[MOST_LISTED:] else ""
            )
            lines += ["", f"Mistakes{shown}:"]
            lines += [f"  {m.input}: {m.truth}, got {m.answer}" for m in mistakes[:MOST_LISTED]]
        lines += ["", "--min-score  labelled  of those, right"]
        for row in self.by_min_score:
            right = "-" if row["right"] is None else f"{row['right']:.1%}"
            lines.append(f"{row['min_score']:11.2f}  {row['kept']:8.1%}  {right:>15}")
        lines.append("")
        if unknown := self.unknown:
            lines.append(
                f"rejected {unknown['rejected']:.1%} of {unknown['count']:,} pictures of classes "
                f"that the model lacks: {listed(unknown['classes'], 5)}"
            )
        if self.rejected:
            lines.append(f"rejected {self.rejected:.1%} of its own classes' pictures as unfamiliar")
        if interval := self.interval:
            lines.append(
                f"accuracy {self.accuracy:.2%} on {self.count:,} pictures "
                f"(95% interval {interval[0]:.1%} to {interval[1]:.1%})"
            )
        return lines


def evaluate(task: Classification, exam: Exam) -> ClassifierScores:
    dataset = exam.dataset.matched_to(task.labels, others=True)
    split = dataset.to_evaluate()
    if split.targets is None:
        raise DataError(
            "The pictures to evaluate have no labels. Put them in one folder for each class, "
            "or label them with `edgecls predict`."
        )
    results, positions = exam.for_each(lambda pixels: task.answer(exam.infer(pixels), None), split)
    dataset.check_classes_readable(split, positions)
    truths, guesses = split.targets[positions], np.argmax([r.probabilities for r in results], 1)
    known, names = truths < len(task.labels), dataset.labels
    inputs = (split.name(at, dataset.evaluated_split) for at in positions.tolist())
    outcomes = [
        Outcome(name, names[truth], is_known, names[guess], result.score, result.label is None)
        for name, truth, is_known, guess, result in zip(
            inputs, truths.tolist(), known.tolist(), guesses.tolist(), results, strict=True
        )
    ]
    counts = Confusion.of(task.labels, truths[known], guesses[known]).confusion
    return ClassifierScores(task.labels, counts, outcomes)


def _share(flags: Any) -> float | None:
    return float(np.mean(flags)) if len(flags) else None
