"""What a model answers."""

from dataclasses import dataclass, field
from typing import ClassVar, NoReturn

import numpy as np
from numpy.typing import NDArray

from edgecls.errors import PictureError
from edgecls.pictures import Pixels

Floats = NDArray[np.float32]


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


@dataclass(frozen=True, slots=True, eq=False)
class Reconstruction:
    """An autoencoder's answer: its picture, and the mean squared error on a scale of 0 to 1."""

    pixels: Pixels = field(repr=False)
    mse: float
    error: ClassVar[None] = None


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A bad picture's place in a batch. Asking it for an answer raises its error."""

    error: str

    def _raise(self) -> NoReturn:
        raise PictureError(self.error)

    label = score = scores = probabilities = pixels = mse = property(_raise)
