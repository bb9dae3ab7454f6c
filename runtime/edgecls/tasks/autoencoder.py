"""An autoencoder: it rebuilds a picture, and calls one that it rebuilds badly an anomaly."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Outputs, Pixels
from edgecls.preprocessing.spec import InputSpec
from edgecls.tasks.anomalies import AnomalyTask, verdict
from edgecls.tasks.task import SCORES, Exam

if TYPE_CHECKING:
    from edgecls.preprocessing.decode import Source

ENCODER, DECODER, CODE = "encoder", "decoder", "code"  # its halves, and where they meet
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Autoencoder(AnomalyTask):
    name = "autoencoder"
    noun = "an autoencoder"
    options = ("threshold", "normal", "noise", "heatmaps", "reconstruct")
    without_network = "Export its run again."

    def answer(
        self,
        outputs: Outputs,
        pixels: Pixels,
        min_score: float = 0.0,
        spec: InputSpec | None = None,
    ) -> "Reconstruction":
        mse, score = rebuilding_error(outputs[SCORES], pixels)
        return Reconstruction(pixels.copy(), outputs[SCORES], mse, score, self.threshold)

    def columns(self, top: int) -> list[str]:
        return ["label", "score", "mse"]

    def evaluate(self, exam: Exam) -> Any:
        from edgecls.tasks.scores.autoencoder import evaluate

        return evaluate(self, exam)

    def difference(self, ours: Outputs, theirs: Outputs) -> float:
        return 10 * float(np.abs(ours[SCORES] - theirs[SCORES]).mean())


@dataclass(frozen=True, slots=True, eq=False)
class Reconstruction:
    """An autoencoder's answer. `mse` is on a scale of 0 to 1, and a high `score` is an anomaly."""

    original: Pixels = field(repr=False)  # as the model saw it
    output: Floats = field(repr=False)
    mse: float
    score: float
    threshold: float | None
    reason: ClassVar[None] = None
    error: ClassVar[None] = None

    @property
    def label(self) -> str | None:
        return verdict(self.score, self.threshold)

    guess = label

    @property
    def pixels(self) -> Pixels:
        return as_pixels(self.output)

    def heat(self) -> Floats:
        """From 0 to 1 for each pixel. The threshold sets the scale, so a normal picture is cold."""
        errors = ((self.output - self.original / 255) ** 2).mean(axis=2, keepdims=True)
        at_threshold = self.mse * (self.threshold or self.score) / max(self.score, 1e-9)
        return (errors / max(12 * at_threshold, 1e-9)).clip(0, 1).astype(np.float32)

    def heat_map(self, source: "Source") -> Pixels:
        """At the model's size, since it sees no finer."""
        from edgecls.display.montage import heat_map

        return heat_map(self.original, self.heat())

    def to_json(self, top: int = 0) -> dict[str, Any]:
        figures = {"score": round(self.score, 6), "threshold": self.threshold}
        return {"label": self.label, **figures, "mse": round(self.mse, 8)}

    cells = to_json

    def text(self, top: int) -> str:
        figures = f"score {self.score:.3g}, mse {self.mse:.5f}"
        return f"{self.label} ({figures})" if self.label else figures


def rebuilding_error(output: NDArray[np.floating], pixels: Pixels) -> tuple[float, float]:
    """The mean squared error, and the anomaly score: that error over the picture's variance.

    A plain picture is easy to rebuild even if it is wrong, so the error alone would let it pass.
    """
    values = pixels.ravel() * np.float32(1 / 255)
    error = output.ravel() - values
    values -= values.sum() / values.size
    mse = float(error @ error) / values.size
    return mse, mse / (float(values @ values) / values.size + _LEAST_VARIANCE)


def with_noise(pixels: Pixels, sigma: float, random: "np.random.Generator") -> Pixels:
    """Add Gaussian noise, on a scale of 0 to 1, and clip as any picture file would."""
    noisy = random.standard_normal(pixels.shape, np.float32) * np.float32(255 * sigma) + pixels
    return (noisy.clip(0, 255) + 0.5).astype(np.uint8)


def as_pixels(output: Floats) -> Pixels:
    return np.rint(output * 255).astype(np.uint8)
