"""Proving a written file: it is run by the shipped runtime and compared with the Keras model."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats
from edgecls.engines import Session
from edgecls.model import Model
from edgecls.system.parallel import ordered_map
from edgecls.tasks import Task
from edgecls.tasks.classification import UNFAMILIARITY
from edgecls.tasks.task import SCORES
from edgecls_export.subject import Subject
from edgecls_export.verdicts import FP32_SLACK, Verdicts
from edgecls_train.data.examples import Examples
from edgecls_train.fit.inference import outputs_of
from edgecls_train.rejection import LIMIT, QUICK_LIMIT
from edgecls_train.tasks import Answers, training_for
from edgecls_train.tasks.classifiers import kept_by_quick
from edgecls_train.tasks.training import MIN_AGREEMENT

AGREEMENT_PICTURES = 2000
_MOST_OUTPUT_VALUES = 30_000_000
_FLAT_LEVELS = {"black": 0, "grey": 128, "white": 255}
_WITH_QUICK = "with its quick network, "


@dataclass(frozen=True)
class Variant:
    """One file's results. It passed if it has no `faults`."""

    name: str
    size_bytes: int
    metrics: dict[str, float]
    faults: list[str]
    engine: str = ""
    latency_ms: float = 0.0  # of the main network's inference alone, on this machine
    notes: list[str] = field(default_factory=list)
    arena_bytes: int | None = None  # the RAM that it takes in TFLite Micro

    @property
    def main_network_failed(self) -> bool:
        return not all(fault.startswith(_WITH_QUICK) for fault in self.faults)


class Judgement(NamedTuple):
    metrics: dict[str, float]
    task: Any  # with the file's own limits, such as an anomaly threshold
    faults: list[str]


class Reference:
    """The Keras model's answers, and the limits within which a file must repeat them."""

    def __init__(self, subject: Subject, max_drop: float, most_pictures: float = math.inf) -> None:
        model, self.training = subject.model, training_for(subject.manifest.task)
        self.scored, self.max_drop = subject.scored, max_drop
        most = max(100, _MOST_OUTPUT_VALUES // math.prod(model.output_shape[1:]))
        most = int(min(most, most_pictures))
        self.validation = subject.validation[:: math.ceil(len(subject.validation) / most)]
        # Validation pictures first, since nothing was fitted or calibrated on them.
        room = max(0, min(AGREEMENT_PICTURES, most) - len(self.validation))
        self.parts = [p for p in (self.validation, subject.calibration[::-1][:room]) if len(p)]
        self.pictures = [part.store[row] for part in self.parts for row in part.rows]
        self.outputs = np.concatenate([outputs_of(model, part) for part in self.parts])
        held_out = self._held_out(self._values(self.outputs))
        self.task = self.training.for_keras(held_out)
        self.verdicts = subject.detector and Verdicts(model, subject.detector, self.parts)
        self.probabilities = self.training.probabilities(held_out)
        self.metrics = {"agreement": 1.0} | ({"rejection_agreement": 1.0} if self.verdicts else {})
        shape = model.input_shape[1:]
        self.flat_frames = np.array([np.full(shape, v, np.uint8) for v in _FLAT_LEVELS.values()])
        self.flat_outputs = outputs_of(model, Examples.of(self.flat_frames, np.zeros(3, np.intp)))

        self.quick = Reference(subject.quick, max_drop) if subject.quick else None
        self.as_it_runs = self.outputs
        if (quick := self.quick) and quick.verdicts:
            kept = kept_by_quick(
                self.task, quick.outputs, quick.verdicts.scores[: len(self.outputs)]
            )
            self.as_it_runs = np.where(kept[:, None], quick.outputs, self.outputs)
            self.metrics["passed_on"] = self._passed_on(kept)
        self.metrics = self._headline(self._held_out(self._values(self.as_it_runs))) | self.metrics
        self.digest = hashlib.sha256(self.outputs.tobytes() + self.as_it_runs.tobytes()).hexdigest()

    def judge(self, model: Model) -> Judgement:
        """The main network, as a bare engine runs it, and then any pair, as the runtime does."""
        exact = model.manifest.precision == "fp32"
        outputs, unfamiliarity, faults = self._run(model.infer, exact)
        task = self.training.for_file(self.task, self._values(self.outputs), self._values(outputs))
        metrics, wrong = self._compare(task, self.outputs, outputs)
        faults = wrong + self.training.part_faults(model, self.pictures[0]) + faults
        limits = {}
        if self.verdicts:
            limit, same, wrong = self.verdicts.judge(model.infer, unfamiliarity, LIMIT, exact)
            metrics["rejection_agreement"], limits["unfamiliar_above"] = same, limit
            faults += wrong
        if (quick := self.quick) and quick.verdicts and model.quick:
            infer = model.quick.infer
            first, unfamiliarity, own = quick._run(infer, exact)
            limit, _, wrong = quick.verdicts.judge(infer, unfamiliarity, QUICK_LIMIT, exact)
            task = replace(task, pass_on_above=min(limit, *limits.values()))
            kept = kept_by_quick(task, first, unfamiliarity)
            outputs = np.where(kept[:, None], first, outputs)
            of_pair, worse = self._compare(task, self.as_it_runs, outputs)
            metrics |= of_pair | {"passed_on": self._passed_on(kept)}
            faults += (_WITH_QUICK + fault for fault in (*worse, *own, *wrong))
        return Judgement(metrics, replace(task, **limits), faults)

    def _run(self, infer: Session, exact: bool) -> tuple[Floats, Floats, list[str]]:
        """One network's scores and any unfamiliarities, and what is wrong with them as numbers."""
        named = list(ordered_map(infer, self.pictures))
        outputs, faults = np.array([each[SCORES] for each in named]), []
        if exact and np.abs(outputs - self.outputs).max() > FP32_SLACK:
            faults.append("gives different scores from the Keras model")
        for name, frame, expected in zip(
            _FLAT_LEVELS, self.flat_frames, self.flat_outputs, strict=True
        ):
            output = infer(frame)[SCORES]
            close = not exact or np.abs(output - expected).max() < FP32_SLACK
            if not (close and self.training.is_sane(output)):
                faults.append(f"gives a wrong output for a {name} frame")
        return outputs, np.ravel([each.get(UNFAMILIARITY, ()) for each in named]), faults

    def _compare(self, task: Task, was: Floats, now: Floats) -> tuple[dict[str, float], list[str]]:
        """On the labels, as the runtime decides them."""
        compared = np.linspace(0, len(now) - 1, min(len(now), AGREEMENT_PICTURES))
        same = [
            task.answer({SCORES: now[at]}, self.pictures[at]).label
            == self.task.answer({SCORES: was[at]}, self.pictures[at]).label
            for at in compared.round().astype(int).tolist()
        ]
        agreement, faults = float(np.mean(same)), []
        if agreement < self.training.least_agreement(len(now)):
            faults.append(f"agrees on {agreement:.1%} of the images, under {MIN_AGREEMENT:.0%}")
        before, after = (self._held_out(self._values(each)) for each in (was, now))
        if self.scored:
            faults += self.training.losses(before, after, self.max_drop)
        return self._headline(after) | {"agreement": agreement}, faults

    def _values(self, outputs: Floats) -> Floats:
        pieces = np.split(outputs, [len(self.validation)])
        return np.concatenate([*map(self.training.condensed, pieces, self.parts)])

    def _held_out(self, values: Floats) -> Answers:
        return Answers(self.validation, values[: len(self.validation)], self.training)

    def _headline(self, held_out: Answers) -> dict[str, float]:
        count = {"validation_count": len(held_out.examples)}
        return held_out.headline("validation") | count if self.scored else {}

    def _passed_on(self, kept: NDArray[np.bool_]) -> float:
        return 1 - float(kept[: len(self.validation)].mean())
