"""Training and proving a defect detector. A picture's values are its map of scores."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from edgecls.arrays import Floats, Indices, Pixels
from edgecls.datasets import Dataset, Split
from edgecls.datasets.sorting import is_model_labelled
from edgecls.display.numbers import expected_false_alarms
from edgecls.modelfile.manifest import ModelWarning
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.unreadable import readable
from edgecls.system.terminal import say
from edgecls.tasks.defects import DefectDetection
from edgecls.tasks.scores.defects import DefectScores
from edgecls.tasks.scores.intervals import share_interval
from edgecls.tasks.task import SCORES
from edgecls_train.data.examples import Examples
from edgecls_train.defects.painting import KINDS, painted
from edgecls_train.defects.scoring import highest
from edgecls_train.fit.confidence import moved_limit
from edgecls_train.report.plots import plot_scores
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.training import Gallery, Review, Training

if TYPE_CHECKING:
    from edgecls_train.fit.fitted import Fitted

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
    """The splits that it trains on hold only good pictures. The others are in `defects`."""

    metric = "false_alarms"
    settings = ("normal", "false_alarms")
    effort_sets_the_sample = True
    task: DefectDetection

    def __init__(self, task: DefectDetection) -> None:
        super().__init__(task)
        self.defects: dict[str, Split] = {}
        self.kinds = {MADE_UP: [*KINDS]}  # what the targets of defective pictures stand for

    @classmethod
    def for_data(cls, dataset: Dataset, name: str, settings: Settings) -> Self:
        only = dataset.labels[0] if len(dataset.labels) == 1 else None
        normal = dataset.normal_class(settings.normal, only)
        return cls(DefectDetection([], THRESHOLD, normal, settings.false_alarms or FALSE_ALARMS))

    def usable(self, dataset: Dataset) -> dict[str, Split]:
        """This also sets the defective pictures apart."""
        splits, is_good = {}, dataset.good_classes(None, self.task.normal)
        faulty: dict[str, list[tuple[Source, int]]] = {}
        for name, split in dataset.splits.items():
            if split.targets is not None:
                found = faulty.setdefault(TESTED if name == "test" else REAL, [])
                others = np.flatnonzero(~is_good[split.targets]).tolist()
                found += ((split.pictures[at], split.targets[at]) for at in others)
                split = split.take(np.flatnonzero(is_good[split.targets]))
            elif name != "train" and dataset.labels:
                continue  # nothing says that they are good
            if len(split):
                splits[name] = replace(split, targets=None)
        for name, found in faulty.items():
            self.defects[name], self.kinds[name] = _confirmed(found), dataset.labels
        return splits

    def test_split(self, dataset: Dataset, name: str) -> dict[str, Split]:
        self.defects.pop(TESTED, None)
        return self.usable(replace(dataset, splits={"test": dataset.to_evaluate()}))

    def describe(self, examples: Examples) -> str:
        told = "Training a defect detector: it learns what good images are like."
        if real := len(self.defects.get(REAL, ())):
            told += f" Examples of defects, in the other classes: {real:,}."
        return told

    def scores(self, answers: Answers) -> DefectScores:
        return DefectScores.of(highest(answers.values), {}, self.task.threshold)

    def review(
        self, fitted: "Fitted", answers: Mapping[str, Answers], settings: Settings
    ) -> Review:
        good, rate = fitted.held_out, self.task.false_alarm_rate
        assert good
        count = len(np.unique(good.examples.groups))
        low, high = share_interval(rate, count)
        metrics = {"false_alarms": rate, "low": low, "high": high, "count": count}
        metrics = {f"expected_{name}": value for name, value in metrics.items()}
        tables = {}
        for name, faulty in fitted.defects.items():
            beside = answers.get("test") if name == TESTED else good
            table = tables[name] = self._by_kind(faulty, self.kinds[name], beside)
            figures = {"detected": table.detected, "auroc": table.auroc}
            figures["defects_count"] = len(faulty.values)
            if name != MADE_UP:
                metrics |= {f"{name}_{n}": v for n, v in figures.items() if v is not None}
        warnings = [] if settings.fast else [*_doubts(good, rate, count, high)]
        return Review(self.task, answers, metrics, warnings, {"defects": tables})

    def _by_kind(self, faulty: Answers, kinds: list[str], good: Answers | None) -> DefectScores:
        scores, targets = highest(faulty.values), faulty.examples.targets
        by_kind = {kinds[target]: scores[targets == target] for target in np.unique(targets)}
        beside = highest(good.values) if good else scores[:0]
        return DefectScores.of(beside, by_kind, self.task.threshold)

    def figures(
        self, metrics: Mapping[str, float], warnings: Sequence[ModelWarning]
    ) -> Iterator[str]:
        yield f"Expected false alarms {expected_false_alarms(metrics)}"
        if "real_detected" in metrics:
            yield (
                "In cross-validation, {real_detected:.1%} of your {real_defects_count:,} defective "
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
        scores = {name: highest(each.values) for name, each in rows.items() if each}
        plot_scores(scores, self.task.threshold, folder / "scores.png")

    def galleries(
        self, shown: Answers, split: str, own: Answers, fitted: "Fitted"
    ) -> list[Gallery]:
        name = next(name for name in (TESTED, REAL, MADE_UP) if name in fitted.defects)
        faulty, which = fitted.defects[name], "training" if name == REAL else name
        order = np.argsort(scores := highest(faulty.values))
        missed, found = np.split(order, [np.sum(scores <= self.task.threshold)])
        found = found[:: -1 - len(found) // _SHOWN]
        odd = (
            "The good images with the highest scores when they were held out. Remove any that has "
            "a defect: it raises the threshold, and teaches the detector to pass that defect."
        )
        return [
            self._gallery("Defects found", f"Some of the {which} defects.", faulty, found),
            self._gallery(
                "Defects missed", f"The {which} defects that score least.", faulty, missed
            ),
            self._gallery("Oddest good images", odd, own, np.argsort(-highest(own.values))),
        ]

    def _gallery(self, title: str, note: str, answers: Answers, positions: Indices) -> Gallery:
        def drawn(pixels: Pixels, at: int) -> Pixels:
            result = self.task.answer({SCORES: answers.values[at]}, pixels)
            return result.heat_map(pixels, _DRAWN_SIDE)

        def caption(at: int) -> str:
            return f"score {answers.values[at].max():.2f}"

        return Gallery(title, note, answers, positions[:_SHOWN], caption, drawn)

    def to_calibrate(self, training: Examples) -> Examples:
        """Defects take features outside the range of good pictures. Every fourth has one."""
        good = training[np.arange(_CALIBRATED) % len(training)]
        pixels = good.pixels()
        pixels[::4] = painted(good, _CALIBRATED // 4, seed=0)[1].store
        return Examples.of(pixels, good.targets)

    def for_file(self, of_keras: DefectDetection, was: Floats, now: Floats) -> DefectDetection:
        return replace(
            of_keras, threshold=moved_limit(of_keras.threshold, highest(was), highest(now))
        )

    def is_sane(self, output: Floats) -> bool:
        return bool(np.isfinite(output).all())


def _confirmed(found: Sequence[tuple[Source, int]]) -> Split:
    """What only a detector has flagged may be a false alarm, and must not be learned."""
    kept = [(picture, target) for picture, target in found if not is_model_labelled(picture)]
    if left_out := len(found) - len(kept):
        say(f"Left out, because only a model has labelled them as defective: {left_out:,} images.")
    pictures = [picture for picture, _ in kept]
    split = Split(pictures, np.array([target for _, target in kept], np.intp))
    return split.take(np.array(readable(pictures, "Reading defects"), np.intp))


def _doubts(good: Answers, rate: float, count: int, high: float) -> Iterator[ModelWarning]:
    if count < (enough := math.ceil(3 / rate)):
        alike = " (near-duplicates count once)" if count < len(good.examples) else ""
        yield ModelWarning(
            "few-images",
            f"With {count:,} different good images{alike}, the threshold is uncertain: it is set "
            f"for {rate:.1%} false alarms, but there may be {high:.0%}. Add images of other parts "
            f"and other days, up to about {enough:,}.",
        )
    logs = np.log(np.maximum(highest(good.values), 1e-3))
    middle = np.median(logs)
    spread = max(1.5 * float(np.median(np.abs(logs - middle))), 0.1)
    if odd := np.flatnonzero(logs > middle + _FAR_OFF * spread).tolist():
        yield ModelWarning(
            "odd-images",
            f"Of the good images, {len(odd):,} scored far above the rest. The report shows the "
            "oddest. If one has a defect, remove it and train again.",
        )
