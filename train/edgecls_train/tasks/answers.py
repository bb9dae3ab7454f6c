"""A network's answers for a set of pictures."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.fit.inference import outputs_of

if TYPE_CHECKING:
    from edgecls_train.tasks.training import Training


@dataclass(frozen=True)
class Answers:
    """`values` has a row for each picture, as `Training.condensed` makes it."""

    examples: Examples
    values: Floats
    training: "Training"

    @classmethod
    def of(cls, model: keras.Model, examples: Examples, training: "Training") -> "Answers":
        parts = examples.batches(512)  # whole pictures may come out, and not fit in memory
        rows = [training.condensed(outputs_of(model, part), part) for part in parts]
        return cls(examples, np.concatenate(rows), training)

    @property
    def scores(self) -> Any:
        return self.training.scores(self)

    def headline(self, split: str) -> dict[str, float]:
        """The one figure that sums them up, keyed as in a manifest's metrics."""
        return {f"{split}_{self.training.metric}": getattr(self.scores, self.training.metric)}

    def __getitem__(self, which: NDArray[np.bool_]) -> "Answers":
        return Answers(self.examples[which], self.values[which], self.training)

    def fault(self) -> str | None:
        """Why a model that answers so is of no use, if it is not."""
        if not np.isfinite(self.values).all():
            return "The model's outputs are not numbers."
        return self.training.fault(self)
