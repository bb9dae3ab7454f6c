"""How well a defect detector tells faulty parts from good ones, and finds the place."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from edgecls.arrays import Floats, Indices
from edgecls.datasets import Split
from edgecls.datasets.masks import find_masks
from edgecls.display.numbers import metric
from edgecls.errors import PictureError
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.resize import scaled_to, view, view_size
from edgecls.preprocessing.spec import UPRIGHT
from edgecls.system.terminal import say
from edgecls.tasks.defects import DefectDetection, Inspection
from edgecls.tasks.scores.intervals import share_interval
from edgecls.tasks.scores.mistakes import mistake_lines
from edgecls.tasks.scores.roc import area_of_tally, area_under_roc, tally
from edgecls.tasks.task import Exam

_MISTAKE = "{input}: {truth}, got {label} (score {score:.2f})"
_LONGEST_MASK = 512


@dataclass(frozen=True)
class DefectScores:
    """A figure is None where the data cannot give it."""

    count: int
    good_count: int
    false_alarms: float | None  # the share of the good pictures that were called anomalies
    detected: float | None  # the share of the others that were
    auroc: float | None
    kinds: dict[str, dict[str, Any]]  # for each kind of defect: its count, detected and auroc
    pixel_auroc: float | None = None
    mistakes: list[dict[str, Any]] = field(default_factory=list)  # the surest first

    @classmethod
    def of(cls, good: Floats, by_kind: dict[str, Floats], threshold: float) -> "DefectScores":
        """From the scores of good pictures, and those of each kind of defect."""

        def figures(scores: Floats) -> dict[str, Any]:
            return {
                "detected": float(np.mean(scores > threshold)) if len(scores) else None,
                "auroc": area_under_roc(good, scores) if len(good) and len(scores) else None,
            }

        faulty = np.concatenate([good[:0], *by_kind.values()])
        return cls(
            count=len(good) + len(faulty),
            good_count=len(good),
            false_alarms=figures(good)["detected"],
            kinds={name: {"count": len(each), **figures(each)} for name, each in by_kind.items()},
            **figures(faulty),
        )

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def table(self) -> list[list[str]]:
        rows = [
            [name, f"{k['count']:,}", f"{k['detected']:.1%}", metric("auroc", k["auroc"])]
            for name, k in self.kinds.items()
        ]
        return [["defect", "images", "detected", "auroc"], *rows] if rows else []

    def lines(self) -> list[str]:
        lines = mistake_lines(self.mistakes, _MISTAKE.format_map)
        if lines:
            lines.append("")
        if self.detected is not None:
            faulty = self.count - self.good_count
            lines.append(f"detected {_share(self.detected, faulty, 'defective')}")
        if self.false_alarms is not None:
            lines.append(f"false alarms on {_share(self.false_alarms, self.good_count, 'good')}")
        if self.pixel_auroc is not None:
            lines.append(f"pixel auroc {self.pixel_auroc:.4f}")
        if self.auroc is not None:
            lines.append(f"auroc {self.auroc:.4f} on {self.count:,} images")
        return lines


def evaluate(task: DefectDetection, exam: Exam) -> DefectScores:
    dataset, split = exam.dataset, exam.dataset.to_evaluate()
    good_classes = dataset.good_classes(exam.normal, task.normal)
    if split.targets is None:
        say("The images are in no class folders, so all are taken to be good.")

    def inspect(source: Source) -> Inspection:
        return task.answer(*exam.model.look(source), spec=exam.spec)

    results, positions = exam.for_each(inspect, split)
    dataset.check_classes_readable(split, positions)
    truths, is_good = np.full(len(positions), "good"), np.ones(len(positions), bool)
    if split.targets is not None:
        targets = split.targets[positions]
        truths, is_good = np.array(dataset.labels)[targets], good_classes[targets]
    scores = np.array([each.score for each in results], np.float32)
    by_kind = {kind: scores[truths == kind] for kind in dict.fromkeys(truths[~is_good].tolist())}
    wrong = np.flatnonzero((scores > task.threshold) == is_good)
    mistakes = [
        {
            "input": split.name(int(positions[at]), dataset.evaluated_split),
            "truth": str(truths[at]),
            **results[at].to_json(),
        }
        for at in wrong[np.argsort(-np.abs(scores[wrong] - task.threshold))]
    ]
    return replace(
        DefectScores.of(scores[is_good], by_kind, task.threshold),
        pixel_auroc=_pixel_auroc(results, split, positions, is_good.tolist()),
        mistakes=mistakes,
    )


def _pixel_auroc(
    results: Sequence[Inspection], split: Split, positions: Indices, is_good: Sequence[bool]
) -> float | None:
    """Over the good pictures and those that have a mask, each whole and upright."""
    files = [split.pictures[at] for at in positions]
    if not all(isinstance(each, os.PathLike) for each in files):
        return None
    masks = find_masks([Path(each) for each in files if isinstance(each, os.PathLike)])
    if not any(masks):
        return None
    counts = tally(np.empty(0), np.empty(0, bool))
    for result, file, mask, good in zip(results, files, masks, is_good, strict=True):
        if mask and not good:
            try:
                levels = view(mask, UPRIGHT, _LONGEST_MASK).max(axis=2)
            except PictureError as error:
                say(f"Left out of the pixel AUROC: {error}")
                continue
            faulty = levels > levels.max() / 2  # some tools write 1 for a defect, and others 255
        elif good:
            sides = view_size(file, UPRIGHT)
            faulty = np.zeros(scaled_to(sides, min(_LONGEST_MASK, max(sides)))[::-1], bool)
        else:
            continue
        counts += tally(result.map_at(*faulty.shape[::-1]), faulty)
    return area_of_tally(counts)


def _share(share: float, count: int, kind: str) -> str:
    low, high = share_interval(share, count)
    return f"{share:.1%} of {count:,} {kind} images (95% interval {low:.1%} to {high:.1%})"
