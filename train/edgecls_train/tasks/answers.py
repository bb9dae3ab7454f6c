"""Scoring a network's raw outputs."""

import math
from dataclasses import dataclass

import numpy as np

from edgecls.arrays import Floats
from edgecls.tasks.autoencoder import rebuilding_error
from edgecls.tasks.classification import AutoencoderScores, ClassifierScores
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.fit.loop import outputs_of

Scores = ClassifierScores | AutoencoderScores

ONE_SIDED_95 = 1.645


@dataclass(frozen=True)
class Answers:
    """A row for each picture: its probabilities or, from an autoencoder, its error and score."""

    examples: Examples
    values: Floats
    labels: list[str]

    @classmethod
    def of(cls, model: keras.Model, examples: Examples, labels: list[str]) -> "Answers":
        parts = examples.batches(512)  # an autoencoder's outputs would not all fit in memory
        rows = [cls.from_outputs(outputs_of(model, part), part, labels).values for part in parts]
        return cls(examples, np.concatenate(rows), labels)

    @classmethod
    def from_outputs(cls, outputs: Floats, examples: Examples, labels: list[str]) -> "Answers":
        if not labels:
            pictures = (examples.store[row] for row in examples.rows)
            outputs = np.array([*map(rebuilding_error, outputs, pictures)], np.float32)
        return cls(examples, outputs, labels)

    @property
    def scores(self) -> Scores:
        if self.labels:
            return ClassifierScores.of(self.labels, self.examples.targets, self.values.argmax(1))
        return AutoencoderScores(len(self.values), float(self.values[:, 0].mean()))

    def headline(self, split: str) -> dict[str, float]:
        """The one figure that sums them up, keyed as in a manifest's metrics."""
        if isinstance(scores := self.scores, ClassifierScores):
            return {f"{split}_accuracy": scores.accuracy}
        return {f"{split}_mse": scores.mse}

    def fault(self) -> str | None:
        """What is wrong, if these answers are not clearly better than a guess.

        Any constant guess recalls one class in full and the rest not at all, so the mean recall
        is the measure, however unequal the classes are.
        """
        if not np.isfinite(self.values).all():
            return "The model's outputs are not numbers."
        if not isinstance(scores := self.scores, ClassifierScores):
            return None
        counts = scores.confusion.sum(axis=1)
        present = counts[counts > 0]
        chance = 1 / max(2, len(present))
        recall = float(np.mean(scores.confusion.diagonal()[counts > 0] / present))
        luck = ONE_SIDED_95 * math.sqrt(chance * (1 - chance) * np.sum(1 / present)) / len(present)
        if recall >= chance + min(luck, (1 - chance) / 2):
            return None
        return (
            f"The model is no better than guessing. It is right about {scores.accuracy:.1%} of "
            f"{scores.count:,} pictures, and always answering {self.labels[counts.argmax()]!r} "
            f"gets {counts.max() / scores.count:.1%}."
        )
