"""Proving a written file: it is run by the shipped runtime and compared with the Keras model."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from edgecls.arrays import Floats
from edgecls.model import Model
from edgecls.system.parallel import ordered_map
from edgecls.tasks import Task
from edgecls.tasks.classification import UNFAMILIARITY
from edgecls.tasks.task import SCORES
from edgecls_export.subject import Subject
from edgecls_export.verdicts import Verdicts
from edgecls_train.fit.loop import outputs_of
from edgecls_train.tasks import Answers, training_for
from edgecls_train.tasks.training import MIN_AGREEMENT

AGREEMENT_PICTURES = 2000
_MOST_OUTPUT_VALUES = 30_000_000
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


class Judgement(NamedTuple):
    metrics: dict[str, float]
    task: Task  # with the file's own limits, such as an anomaly threshold
    faults: list[str]


class Reference:
    """The Keras model's answers, and the limits within which a file must repeat them."""

    def __init__(self, subject: Subject, max_drop: float) -> None:
        model, self.training = subject.model, training_for(subject.manifest.task)
        self.scored, self.max_drop = subject.scored, max_drop
        most = max(100, _MOST_OUTPUT_VALUES // math.prod(model.output_shape[1:]))
        self.validation = subject.validation[:: math.ceil(len(subject.validation) / most)]
        # Validation pictures first, since nothing was fitted or calibrated on them.
        room = max(0, min(AGREEMENT_PICTURES, most) - len(self.validation))
        self.parts = [p for p in (self.validation, subject.calibration[::-1][:room]) if len(p)]
        self.pictures = [part.store[row] for part in self.parts for row in part.rows]
        self.outputs = np.concatenate([outputs_of(model, part) for part in self.parts])
        self.digest = hashlib.sha256(self.outputs.tobytes()).hexdigest()
        held_out = self._held_out(self._values(self.outputs))
        self.task = self.training.for_keras(held_out)
        self.verdicts = subject.detector and Verdicts(model, subject.detector, self.parts)
        self.probabilities = self.training.probabilities(held_out)
        self.metrics = self._headline(held_out) | {"agreement": 1.0}
        self.metrics |= {"rejection_agreement": 1.0} if self.verdicts else {}
        shape = model.input_shape[1:]
        self.flat_frames = np.array([np.full(shape, v, np.uint8) for v in _FLAT_LEVELS.values()])
        self.flat_outputs = model.predict_on_batch(self.flat_frames.astype(np.float32))

    def judge(self, model: Model) -> Judgement:
        named = list(ordered_map(model.infer, self.pictures))
        outputs = np.array([each[SCORES] for each in named])
        was, now = self._values(self.outputs), self._values(outputs)
        task = self.training.for_file(self.task, was, now)
        agreement, faults = self._agreement(task, outputs), []
        if agreement < self.training.least_agreement(len(outputs)):
            faults.append(f"agrees on {agreement:.1%} of the pictures, under {MIN_AGREEMENT:.0%}")
        if self.scored:
            faults += self.training.losses(self._held_out(was), self._held_out(now), self.max_drop)
        faults += self.training.part_faults(model, self.pictures[0])
        exact = model.manifest.precision == "fp32"
        if exact and np.abs(outputs - self.outputs).max() > _FP32_SLACK:
            faults.append("gives other scores than the Keras model")
        metrics = self._headline(self._held_out(now)) | {"agreement": agreement}
        if self.verdicts:
            scores = np.concatenate([each[UNFAMILIARITY] for each in named])
            limit, metrics["rejection_agreement"], wrong = self.verdicts.judge(model, scores)
            task, faults = replace(task, unfamiliar_above=limit), faults + wrong
        return Judgement(metrics, task, faults + self._flat_frame_faults(model, exact))

    def _values(self, outputs: Floats) -> Floats:
        pieces = np.split(outputs, [len(self.validation)])
        return np.concatenate([*map(self.training.condensed, pieces, self.parts)])

    def _held_out(self, values: Floats) -> Answers:
        return Answers(self.validation, values[: len(self.validation)], self.training)

    def _headline(self, held_out: Answers) -> dict[str, float]:
        count = {"validation_count": len(held_out.examples)}
        return held_out.headline("validation") | count if self.scored else {}

    def _agreement(self, task: Task, outputs: Floats) -> float:
        """On the labels, as the runtime decides them."""
        compared = np.linspace(0, len(outputs) - 1, min(len(outputs), AGREEMENT_PICTURES))
        same = [
            task.answer({SCORES: outputs[at]}, self.pictures[at]).label
            == self.task.answer({SCORES: self.outputs[at]}, self.pictures[at]).label
            for at in compared.round().astype(int).tolist()
        ]
        return float(np.mean(same))

    def _flat_frame_faults(self, model: Model, exact: bool) -> list[str]:
        faults = []
        for name, frame, expected in zip(
            _FLAT_LEVELS, self.flat_frames, self.flat_outputs, strict=True
        ):
            output = model.infer(frame)[SCORES]
            close = not exact or np.abs(output - expected).max() < _FP32_SLACK
            if not (close and self.training.is_sane(output)):
                faults.append(f"gives a wrong output for a {name} frame")
        return faults
