"""Training and proving a classifier."""

import math
from pathlib import Path
from typing import Self

import numpy as np

from edgecls.arrays import Floats
from edgecls.datasets import Dataset, Split
from edgecls.datasets.quality.survey import Survey
from edgecls.display.numbers import listed
from edgecls.errors import DataError
from edgecls.system.terminal import say
from edgecls.tasks.classification import Classification
from edgecls.tasks.scores.classification import ClassifierScores
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import Objective, classify
from edgecls_train.fit.confidence import calibrate
from edgecls_train.fit.loop import logits_of
from edgecls_train.fit.recipe import Recipe
from edgecls_train.report.plots import plot_confusion
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.training import Gallery, Training

_ONE_SIDED_95 = 1.645
_SURELY_ANOTHER_CLASS = 0.8


class ClassifierTraining(Training):
    metric = "accuracy"
    task: Classification

    @classmethod
    def for_data(cls, dataset: Dataset, name: str, settings: Settings) -> Self:
        dataset.check_trainable(name)
        return cls(Classification(dataset.labels))

    def usable(self, dataset: Dataset) -> dict[str, Split]:
        for name in (name for name, split in dataset.splits.items() if split.targets is None):
            say(f"Not using the {name} pictures, which have no labels.")
        return {name: split for name, split in dataset.splits.items() if split.targets is not None}

    def test_split(self, dataset: Dataset, name: str) -> dict[str, Split]:
        split = dataset.matched_to(self.task.labels).to_evaluate()
        if split.targets is None:
            raise DataError(f"--test {name} has no labels. Give it a folder for each class.")
        return {"test": split}

    def check_survey(self, seen: Survey, readable: Dataset) -> None:
        readable.check_trainable("The readable data")
        seen.check_classes_differ()

    def describe(self, examples: Examples) -> str:
        counts = zip(self.task.labels, np.bincount(examples.targets), strict=True)
        classes = [f"{name} ({count:,})" for name, count in counts]
        return f"{len(classes)} classes: {listed(classes)}"

    def width(self, settings: Settings) -> int:
        return len(self.task.labels)

    def objective(self, recipe: Recipe, settings: Settings) -> Objective:
        return classify(len(self.task.labels), recipe.label_smoothing)

    def finish(self, model: keras.Model, validation: Examples) -> None:
        logits = logits_of(model, validation)
        calibrate(logits, validation.targets, shift=False).fold_into(model.layers[-1])

    def scores(self, answers: Answers) -> ClassifierScores:
        guesses = answers.values.argmax(axis=1)
        return ClassifierScores.of(self.task.labels, answers.examples.targets, guesses)

    def fault(self, answers: Answers) -> str | None:
        """Any constant guess recalls one class in full and the rest not at all.

        So the mean recall is the measure, however unequal the classes are.
        """
        scores = self.scores(answers)
        counts = scores.confusion.sum(axis=1)
        present = counts[counts > 0]
        chance = 1 / max(2, len(present))
        recall = float(np.mean(scores.confusion.diagonal()[counts > 0] / present))
        luck = _ONE_SIDED_95 * math.sqrt(chance * (1 - chance) * np.sum(1 / present)) / len(present)
        if recall >= chance + min(luck, (1 - chance) / 2):
            return None
        return (
            f"The model is no better than guessing. It is right about {scores.accuracy:.1%} of "
            f"{scores.count:,} pictures, and always answering {scores.labels[counts.argmax()]!r} "
            f"gets {counts.max() / scores.count:.1%}."
        )

    def plot(self, model: keras.Model, answers: Answers, split: str, folder: Path) -> None:
        plot_confusion(self.scores(answers), split, folder / "confusion.png")

    def galleries(self, shown: Answers, split: str, own: Answers) -> list[Gallery]:
        worst = f"The surest wrong answers on the {split} pictures, as the model saw them."
        suspects = (
            "Training pictures that the model is sure belong to another class. "
            "Move or remove those where it is right."
        )
        return [
            self._mistakes("Worst mistakes", worst, shown, least_score=0),
            self._mistakes("Likely wrong labels", suspects, own, _SURELY_ANOTHER_CLASS),
        ]

    def probabilities(self, answers: Answers) -> Floats:
        return answers.values

    def losses(self, was: Answers, now: Answers, max_drop: float) -> list[str]:
        before, after = (each.values.argmax(axis=1) == each.examples.targets for each in (was, now))
        lost = 100 * (before.astype(float) - after)
        # Paired by picture, so that one changed answer among a few is not a clear loss.
        if lost.mean() - _ONE_SIDED_95 * lost.std() / math.sqrt(len(lost)) > max_drop:
            return [f"loses {lost.mean():.1f} points, over --max-drop {max_drop:g}"]
        return []

    def is_sane(self, output: Floats) -> bool:
        return super().is_sane(output) and bool(abs(output.sum() - 1) < 0.01)

    def _mistakes(self, title: str, note: str, answers: Answers, least_score: float) -> Gallery:
        labels, truth = self.task.labels, answers.examples.targets
        called, scores = answers.values.argmax(axis=1), answers.values.max(axis=1)
        wrong = np.flatnonzero((called != truth) & (scores >= least_score))

        def caption(at: int) -> str:
            return f"{labels[truth[at]]}, called {labels[called[at]]} ({scores[at]:.0%})"

        return Gallery(title, note, answers, wrong[np.argsort(-scores[wrong])], caption)
