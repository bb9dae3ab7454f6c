"""Training and proving a defect detector. A picture's one value is its score."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from edgecls.arrays import Floats
from edgecls.datasets import Dataset, Split
from edgecls.datasets.dataset import same_class
from edgecls.display.numbers import expected_false_alarms, listed
from edgecls.errors import OptionError
from edgecls.modelfile.manifest import ModelWarning
from edgecls.tasks.defects import DefectDetection
from edgecls.tasks.scores.defects import DefectScores
from edgecls.tasks.scores.intervals import share_interval
from edgecls.tasks.task import SCORES
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.defects.painting import KINDS, painted
from edgecls_train.fit.confidence import moved_limit
from edgecls_train.fit.loop import outputs_of
from edgecls_train.report.plots import plot_scores
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.training import Gallery, Review, Training

if TYPE_CHECKING:
    from edgecls_train.data.problem import Fitted

THRESHOLD, FALSE_ALARMS = 1.0, 0.025
MADE_UP, REAL, TESTED = "made-up", "real", "test"  # the keys of `Fitted.defects`
_FAR_OFF = 5  # median deviations above the median, in the logarithms of the scores
_CALIBRATED = 256
_SHOWN, _DRAWN_SIDE = 12, 288
_TEST = {
    "test_auroc": "AUROC {test_auroc:.4f}",
    "test_detected": "detects {test_detected:.1%} of {test_defects_count:,} defective images",
    "test_false_alarms": "false alarms on {test_false_alarms:.1%} of {test_count:,} good images",
}


class DefectTraining(Training):
    """The splits hold only good pictures. Those of any other class are kept apart."""

    metric = "false_alarms"
    settings = ("normal", "false_alarms")
    task: DefectDetection

    def __init__(self, task: DefectDetection) -> None:
        super().__init__(task)
        self.kinds: dict[str, list[str]] = {}  # what the targets of `defects` stand for

    @classmethod
    def for_data(cls, dataset: Dataset, name: str, settings: Settings) -> Self:
        normal = dataset.normal_class(settings.normal)
        if normal is None and len(dataset.labels) > 1:
            raise OptionError(
                f"Which class of {name} holds the good images? Give --normal one of: "
                f"{listed(dataset.labels)}."
            )
        normal = normal or next(iter(dataset.labels), None)
        return cls(DefectDetection([], THRESHOLD, normal, settings.false_alarms or FALSE_ALARMS))

    def usable(self, dataset: Dataset) -> dict[str, Split]:
        splits = {}
        for name, split in dataset.splits.items():
            if split.targets is not None:
                normal = dataset.normal_class(None, self.task.normal) or ""
                is_good = (np.array(dataset.labels) == same_class(normal, dataset.labels))[
                    split.targets
                ]
                self._keep(split.take(np.flatnonzero(~is_good)), name, dataset.labels)
                split = split.take(np.flatnonzero(is_good))
            elif name != "train" and dataset.labels:
                continue  # nothing says that they are good
            if len(split):
                splits[name] = replace(split, targets=None)
        return splits

    def _keep(self, faulty: Split, name: str, labels: list[str]) -> None:
        name = "train" if name == "val" else name
        if (earlier := self.defects.get(name)) and name == "train":
            targets = np.r_[earlier.targets, faulty.targets]
            faulty = Split([*earlier.pictures, *faulty.pictures], targets)
        self.defects[name], self.kinds[name] = faulty, labels

    def test_split(self, dataset: Dataset, name: str) -> dict[str, Split]:
        self.defects.pop("test", None)
        return self.usable(replace(dataset, splits={"test": dataset.to_evaluate()}))

    def describe(self, examples: Examples) -> str:
        told = "Training a defect detector: it learns what good images are like."
        if real := len(self.defects.get("train", ())):
            told += f" The {real:,} images of other classes serve as examples of defects."
        return told

    def condensed(self, outputs: Floats, examples: Examples) -> Floats:
        return outputs.max(axis=(1, 2))

    def scores(self, answers: Answers) -> DefectScores:
        return DefectScores.of(answers.values[:, 0], {}, self.task.threshold)

    def review(
        self, fitted: "Fitted", answers: Mapping[str, Answers], settings: Settings
    ) -> Review:
        good, rate = fitted.held_out, self.task.false_alarm_rate
        assert good
        count = len(np.unique(good.examples.groups))
        low, high = share_interval(rate, count)
        metrics = {"false_alarms": rate, "low": low, "high": high, "count": count}
        metrics = {f"expected_{name}": value for name, value in metrics.items()}
        test = answers["test"].values[:, 0] if "test" in answers else good.values[:0, 0]
        kinds = {MADE_UP: [*KINDS], REAL: self.kinds.get("train"), TESTED: self.kinds.get("test")}
        tables = {}
        for name, faulty in fitted.defects.items():
            targets, beside = faulty.examples.targets, test if name == TESTED else good.values[:, 0]
            by_kind = {
                (kinds[name] or [])[t]: faulty.values[targets == t, 0] for t in np.unique(targets)
            }
            tables[name] = scores = DefectScores.of(beside, by_kind, self.task.threshold)
            figures = {
                "detected": scores.detected,
                "auroc": scores.auroc,
                "defects_count": len(targets),
            }
            if name != MADE_UP:
                metrics |= {f"{name}_{n}": v for n, v in figures.items() if v is not None}
        warnings = [] if settings.fast else [*_doubts(good, rate, count, high)]
        return Review(self.task, answers, metrics, warnings, {"defects": tables})

    def figures(
        self, metrics: Mapping[str, float], warnings: Sequence[ModelWarning]
    ) -> Iterator[str]:
        yield f"Expected false alarms {expected_false_alarms(metrics)}"
        if "real_detected" in metrics:
            yield (
                "Held out in turn, {real_detected:.1%} of your {real_defects_count:,} defective "
                "images are detected"
            ).format_map(metrics)
        if parts := [text.format_map(metrics) for name, text in _TEST.items() if name in metrics]:
            yield f"Test: {', '.join(parts)}"

    def plot(self, fitted: "Fitted", answers: Answers, split: str, folder: Path) -> None:
        rows = {
            "good, held out": fitted.held_out,
            "made-up defects": fitted.defects.get(MADE_UP),
            "your defects, held out": fitted.defects.get(REAL),
            "test: good": answers if split == "test" else None,
            "test: defects": fitted.defects.get(TESTED),
        }
        scores = {name: each.values[:, 0] for name, each in rows.items() if each}
        plot_scores(scores, self.task.threshold, folder / "scores.png")

    def galleries(
        self, shown: Answers, split: str, own: Answers, fitted: "Fitted"
    ) -> list[Gallery]:
        name = next(name for name in (TESTED, REAL, MADE_UP) if name in fitted.defects)
        faulty, which = fitted.defects[name], "training" if name == REAL else name
        found = np.flatnonzero(faulty.values[:, 0] > self.task.threshold)
        found = found[:: 1 + len(found) // _SHOWN]
        odd = (
            "The good images with the highest scores when they were held out. Remove any that has "
            "a defect: it raises the threshold, and teaches the detector to pass that defect."
        )
        lowest = np.argsort(faulty.values[:, 0])
        lowest = lowest[faulty.values[lowest, 0] <= self.task.threshold]
        galleries = [
            ("Defects found", f"Some of the {which} defects, with their maps.", faulty, found),
            ("Defects missed", f"The {which} defects with the lowest scores.", faulty, lowest),
            ("Oddest good images", odd, own, np.argsort(-own.values[:, 0])),
        ]
        return [self._gallery(*each, fitted.model) for each in galleries]

    def _gallery(
        self, title: str, note: str, answers: Answers, positions: Any, model: keras.Model
    ) -> Gallery:
        def drawn(one: Examples) -> Any:
            (pixels,) = one.pixels()
            result = self.task.answer({SCORES: outputs_of(model, one)[0]}, pixels)
            return result.heat_map(pixels, _DRAWN_SIDE)

        def caption(at: int) -> str:
            return f"score {answers.values[at, 0]:.2f}"

        return Gallery(title, note, answers, positions[:_SHOWN], caption, drawn)

    def to_calibrate(self, training: Examples) -> Examples:
        """Defects take features outside the range of good pictures. Every fourth has one."""
        good = training[np.arange(_CALIBRATED) % len(training)]
        pixels = good.pixels()
        pixels[::4] = painted(good, _CALIBRATED // 4, seed=0)[1].store
        return Examples.of(pixels, good.targets)

    def for_file(self, of_keras: DefectDetection, was: Floats, now: Floats) -> DefectDetection:
        return replace(of_keras, threshold=moved_limit(of_keras.threshold, was[:, 0], now[:, 0]))

    def is_sane(self, output: Floats) -> bool:
        return bool(np.isfinite(output).all())


def _doubts(good: Answers, rate: float, count: int, high: float) -> Iterator[ModelWarning]:
    if count < (enough := math.ceil(3 / rate)):
        yield ModelWarning(
            "few-images",
            f"With {count:,} good images the threshold is uncertain: it is set for {rate:.1%} "
            f"false alarms, but there may be {high:.0%}. Add good images, up to about {enough:,}.",
        )
    logs = np.log(np.maximum(good.values[:, 0], 1e-3))
    middle = np.median(logs)
    spread = max(1.5 * float(np.median(np.abs(logs - middle))), 0.1)
    if odd := np.flatnonzero(logs > middle + _FAR_OFF * spread).tolist():
        yield ModelWarning(
            "odd-images",
            f"Of the good images, {len(odd):,} scored far above the rest. The report shows the "
            "oddest. If one has a defect, remove it and train again.",
        )
