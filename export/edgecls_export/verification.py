"""Proving a written file: it is run by the shipped runtime and compared with the Keras model."""

import math
from dataclasses import dataclass, field

import numpy as np

from edgecls.model import Model
from edgecls.parallel import ordered_map
from edgecls.results import Floats
from edgecls_train.backend import keras
from edgecls_train.examples import Examples
from edgecls_train.fitting import outputs_of
from edgecls_train.scoring import headline, score

MIN_AGREEMENT = 0.98
AGREEMENT_PICTURES = 2000
ERROR_GROWTH_PER_POINT = 0.05  # what one point of --max-drop allows an autoencoder
_ONE_SIDED_95 = 1.645
_ROUNDING_ERROR = 1e-5  # the MSE of rounding pixels to 8 bits is a little under this
_FP32_SLACK = 0.01
_FLAT_LEVELS = {"black": 0, "grey": 128, "white": 255}


@dataclass(frozen=True)
class Variant:
    """One file's results. It passed if it has no `faults`."""

    name: str
    size_bytes: int
    metrics: dict[str, float]
    faults: list[str]
    engine: str = ""
    latency_ms: float = 0.0  # of inference alone, on this machine
    notes: list[str] = field(default_factory=list)


class Reference:
    """The Keras model's answers, and the limits within which a file must repeat them."""

    def __init__(
        self,
        model: keras.Model,
        labels: list[str],
        training: Examples,
        validation: Examples,
        max_drop: float,
    ) -> None:
        self.labels, self.max_drop, self.validation = labels, max_drop, validation
        # Validation pictures first, since nothing was fitted or calibrated on them.
        spare = max(0, AGREEMENT_PICTURES - len(validation)) if labels else 0
        self.parts = [part for part in (validation, training[::-1][:spare]) if len(part)]
        self.outputs = np.concatenate([outputs_of(model, part) for part in self.parts])
        self.metrics = self._metrics(self.outputs)
        shape = model.input_shape[1:]
        self.flat_frames = np.array([np.full(shape, v, np.uint8) for v in _FLAT_LEVELS.values()])
        self.flat_outputs = model.predict_on_batch(self.flat_frames.astype(np.float32))

    def judge(self, model: Model) -> tuple[dict[str, float], list[str]]:
        """The file's metrics, and each way in which it falls short."""
        pictures = [part.store[row] for part in self.parts for row in part.rows]
        outputs = np.array(list(ordered_map(model.infer, pictures)))
        metrics = self._metrics(outputs)
        faults = self._classifier_faults(outputs, metrics) if self.labels else self._grown(metrics)
        if (
            model.manifest.precision == "fp32"
            and np.abs(outputs - self.outputs).max() > _FP32_SLACK
        ):
            faults.append("gives other scores than the Keras model")
        return metrics, faults + self._flat_frame_faults(model)

    def _metrics(self, outputs: Floats) -> dict[str, float]:
        scores = score(outputs[: len(self.validation)], self.validation, self.labels)
        metrics = headline(scores, "validation")
        if self.labels:
            compared = np.linspace(0, len(outputs) - 1, min(len(outputs), AGREEMENT_PICTURES))
            same = outputs.argmax(axis=1) == self.outputs.argmax(axis=1)
            metrics["agreement"] = float(same[compared.round().astype(int)].mean())
        return metrics

    def _classifier_faults(self, outputs: Floats, metrics: dict[str, float]) -> list[str]:
        faults = []
        if (agreement := metrics["agreement"]) < MIN_AGREEMENT:
            faults.append(f"agrees on {agreement:.1%} of the pictures, under {MIN_AGREEMENT:.0%}")
        truth = self.validation.targets
        was, now = (each[: len(truth)].argmax(axis=1) == truth for each in (self.outputs, outputs))
        lost = 100 * (was.astype(float) - now)
        # Paired by picture, so that one changed answer among a few is not a clear loss.
        if lost.mean() - _ONE_SIDED_95 * lost.std() / math.sqrt(len(lost)) > self.max_drop:
            faults.append(f"loses {lost.mean():.1f} points, over --max-drop {self.max_drop:g}")
        return faults

    def _grown(self, metrics: dict[str, float]) -> list[str]:
        was, now = self.metrics["validation_mse"], metrics["validation_mse"]
        allowed = ERROR_GROWTH_PER_POINT * self.max_drop
        if now <= was * (1 + allowed) + _ROUNDING_ERROR:
            return []
        return [f"has an error of {now:.5f}, more than {allowed:.0%} above the model's {was:.5f}"]

    def _flat_frame_faults(self, model: Model) -> list[str]:
        faults = []
        for name, frame, expected in zip(
            _FLAT_LEVELS, self.flat_frames, self.flat_outputs, strict=True
        ):
            output = model.infer(frame)
            sane = ((output >= 0) & (output <= 1.001)).all()
            sane &= not self.labels or abs(output.sum() - 1) < 0.01
            sane &= (
                model.manifest.precision != "fp32" or np.abs(output - expected).max() < _FP32_SLACK
            )
            if not sane:
                faults.append(f"gives a wrong output for a {name} frame")
        return faults
