"""Proving a written file: it is run by the shipped runtime and compared with the Keras model."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgecls.arrays import Floats
from edgecls.model import Model
from edgecls.system.parallel import ordered_map
from edgecls.tasks.autoencoder import threshold_for
from edgecls.tasks.results import as_pixels
from edgecls_export.subject import Subject
from edgecls_train.fit.loop import outputs_of
from edgecls_train.tasks.answers import ONE_SIDED_95, Answers

MIN_AGREEMENT = 0.98
AGREEMENT_PICTURES = 2000
ERROR_GROWTH_PER_POINT = 0.05  # what one point of --max-drop allows an autoencoder
_MOST_REBUILT_VALUES = 30_000_000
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

    def __init__(self, subject: Subject, max_drop: float) -> None:
        model, validation = subject.model, subject.validation
        self.labels, self.labelled = subject.manifest.labels, subject.labelled
        self.max_drop, room = max_drop, AGREEMENT_PICTURES
        if not self.labels:  # whole pictures come out, and must fit in memory
            most = max(100, _MOST_REBUILT_VALUES // validation.store[0].size)
            validation, room = validation[:: math.ceil(len(validation) / most)], min(room, most)
        self.validation = validation
        # Validation pictures first, since nothing was fitted or calibrated on them.
        spare = subject.calibration[::-1][: max(0, room - len(validation))]
        self.parts = [part for part in (validation, spare) if len(part)]
        self.outputs = np.concatenate([outputs_of(model, part) for part in self.parts])
        self.values = self._values(self.outputs)
        self.probabilities = self.outputs[: len(validation)] if self.labels else None
        self.threshold = None if self.labels else threshold_for(self.values[: len(validation), 1])
        self.metrics = self._metrics(self.values, self.threshold)
        self.digest = hashlib.sha256(self.outputs.tobytes()).hexdigest()
        shape = model.input_shape[1:]
        self.flat_frames = np.array([np.full(shape, v, np.uint8) for v in _FLAT_LEVELS.values()])
        self.flat_outputs = model.predict_on_batch(self.flat_frames.astype(np.float32))

    def judge(self, model: Model) -> tuple[dict[str, float], float | None, list[str]]:
        """The file's metrics, its own anomaly threshold, and each way in which it falls short."""
        pictures = [part.store[row] for part in self.parts for row in part.rows]
        outputs = np.array(list(ordered_map(model.infer, pictures)))
        values = self._values(outputs)
        threshold = self._matching_threshold(values)
        metrics = self._metrics(values, threshold)
        faults = []
        # Among a few pictures, one may sit right on an anomaly threshold.
        least = MIN_AGREEMENT if self.labels else min(MIN_AGREEMENT, 1 - 1.5 / len(values))
        if (agreement := metrics["agreement"]) < least:
            faults.append(f"agrees on {agreement:.1%} of the pictures, under {MIN_AGREEMENT:.0%}")
        if self.labelled:
            faults += self._lost_accuracy(outputs)
        if not self.labels:
            faults += self._grown(metrics) + self._halves_faults(model, outputs[0])
        exact = model.manifest.precision == "fp32"
        if exact and np.abs(outputs - self.outputs).max() > _FP32_SLACK:
            faults.append("gives other scores than the Keras model")
        return metrics, threshold, faults + self._flat_frame_faults(model)

    def _values(self, outputs: Floats) -> Floats:
        pieces = np.split(outputs, [len(self.validation)])
        answers = map(Answers.from_outputs, pieces, self.parts, [self.labels] * 2)
        return np.concatenate([each.values for each in answers])

    def _matching_threshold(self, values: Floats) -> float | None:
        """Rounding shifts anomaly scores, so the threshold moves as the scores nearest to it do."""
        if self.threshold is None:
            return None
        was, now = np.maximum(self.values[:, 1], 1e-9), values[:, 1]
        nearest = np.argsort(np.abs(was - self.threshold))[: max(5, len(was) // 40)]
        return float(f"{self.threshold + np.median(now[nearest] - was[nearest]):.5g}")

    def _metrics(self, values: Floats, threshold: float | None) -> dict[str, float]:
        def labels(values: Floats, threshold: float | None) -> Any:
            return values.argmax(axis=1) if threshold is None else values[:, 1] > threshold

        answers = Answers(self.validation, values[: len(self.validation)], self.labels)
        metrics = answers.headline("validation") if self.labelled or not self.labels else {}
        compared = np.linspace(0, len(values) - 1, min(len(values), AGREEMENT_PICTURES))
        same = labels(values, threshold) == labels(self.values, self.threshold)
        return metrics | {"agreement": float(same[compared.round().astype(int)].mean())}

    def _lost_accuracy(self, outputs: Floats) -> list[str]:
        truth = self.validation.targets
        was, now = (each[: len(truth)].argmax(axis=1) == truth for each in (self.outputs, outputs))
        lost = 100 * (was.astype(float) - now)
        # Paired by picture, so that one changed answer among a few is not a clear loss.
        if lost.mean() - ONE_SIDED_95 * lost.std() / math.sqrt(len(lost)) > self.max_drop:
            return [f"loses {lost.mean():.1f} points, over --max-drop {self.max_drop:g}"]
        return []

    def _halves_faults(self, model: Model, whole: Floats) -> list[str]:
        in_halves = model.decode(model.encoder(self.validation[:1].pixels()[0]))
        if np.abs(in_halves.astype(int) - as_pixels(whole)).mean() > 1:
            return ["has an encoder and a decoder that differ from the whole"]
        return []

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
