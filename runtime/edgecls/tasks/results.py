"""What a model answers."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.errors import PictureError
from edgecls.tasks.autoencoder import ANOMALY, NORMAL


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    """A classifier's answer. `probabilities` is in the order of `labels`."""

    label: str
    score: float
    labels: list[str] = field(repr=False)
    probabilities: Floats = field(repr=False)
    error: ClassVar[None] = None

    @property
    def scores(self) -> dict[str, float]:
        """Every label's score, best first."""
        return dict(self.top(len(self.labels)))

    def top(self, count: int) -> list[tuple[str, float]]:
        best = np.argsort(-self.probabilities, kind="stable")[:count]
        return [(self.labels[index], self.probabilities.item(index)) for index in best]

    def to_json(self, top: int = 5, min_score: float = 0.0) -> dict[str, Any]:
        return {
            "label": self.label if self.score >= min_score else None,
            "score": round(self.score, 6),
            "top": [{"label": name, "score": round(score, 6)} for name, score in self.top(top)],
        }


@dataclass(frozen=True, slots=True, eq=False)
class Reconstruction:
    """An autoencoder's answer. `mse` is on a scale of 0 to 1, and a high `score` is an anomaly."""

    original: Pixels = field(repr=False)  # as the model saw it
    output: Floats = field(repr=False)
    mse: float
    score: float
    threshold: float | None
    error: ClassVar[None] = None

    @property
    def label(self) -> str | None:
        """None only from a model of format 1, which has no threshold."""
        if self.threshold is None:
            return None
        return ANOMALY if self.score > self.threshold else NORMAL

    @property
    def pixels(self) -> Pixels:
        return as_pixels(self.output)

    def to_json(self, top: int = 0, min_score: float = 0.0) -> dict[str, Any]:
        figures = {"score": round(self.score, 6), "threshold": self.threshold}
        return {"label": self.label, **figures, "mse": round(self.mse, 8)}


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A bad picture's place in a batch. Asking it for an answer raises its error."""

    error: str

    def _raise(self) -> NoReturn:
        raise PictureError(self.error)

    label = score = scores = probabilities = pixels = mse = property(_raise)

    def to_json(self, top: int = 0, min_score: float = 0.0) -> dict[str, Any]:
        return {"error": self.error}


Result = Prediction | Reconstruction | Unreadable


def as_pixels(output: Floats) -> Pixels:
    return np.rint(output * 255).astype(np.uint8)
