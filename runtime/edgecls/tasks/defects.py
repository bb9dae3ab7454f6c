"""Defect detection: a score for each small part of a picture, of which the highest decides."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from PIL import Image

from edgecls.arrays import Floats, Outputs, Pixels
from edgecls.preprocessing.orientation import turned_crop
from edgecls.preprocessing.spec import UPRIGHT, WHOLE, Crop, InputSpec
from edgecls.system.records import RecordError
from edgecls.tasks.anomalies import ANOMALY, AnomalyTask, verdict
from edgecls.tasks.task import SCORES, Exam

if TYPE_CHECKING:
    from edgecls.preprocessing.decode import Source

_BOX_COLUMNS = ("left", "top", "width", "height")
_BOXED = 0.6  # of the highest score
_COLD, _HOT = 0.7, 1.5  # times the threshold
_LONGEST_DRAWN, _SHORTEST_DRAWN = 1024, 384


@dataclass(frozen=True)
class DefectDetection(AnomalyTask):
    threshold: float
    false_alarm_rate: float  # the share of good pictures that it is meant to be over

    name = "anomaly"
    noun = "a defect detector"
    options = ("threshold", "normal", "heatmaps")
    tells_a_state = False  # a faulty part may be in view for one frame
    without_network = "It is a defect detector. Train with --arch conv-autoencoder."

    def check(self) -> None:
        super().check()
        if not 0 < self.false_alarm_rate < 1:
            raise RecordError("has a false-alarm rate that is not between 0 and 1")

    def answer(
        self,
        outputs: Outputs,
        pixels: Pixels,
        min_score: float = 0.0,
        spec: InputSpec | None = None,
    ) -> "Inspection":
        scores, area = outputs[SCORES][..., 0], WHOLE
        if spec and not spec.whole:
            scores = np.rot90(scores, spec.rotate // 90)
            area = turned_crop(spec.crop or WHOLE, -spec.rotate)
        return Inspection(scores.max().item(), self.threshold, scores, area)

    def overlay(self, result: "Inspection", side: int) -> Image.Image:
        from edgecls.display.montage import glow

        return glow(result.heat(side, side))

    def columns(self, top: int) -> list[str]:
        return ["label", "score", *_BOX_COLUMNS]

    def evaluate(self, exam: Exam) -> Any:
        from edgecls.tasks.scores.defects import evaluate

        return evaluate(self, exam)

    def difference(self, ours: Outputs, theirs: Outputs) -> float:
        """Far past the threshold, a score may differ in proportion."""
        scale = max(self.threshold, float(ours[SCORES].max()))
        return float(np.abs(ours[SCORES] - theirs[SCORES]).max()) / (2 * scale)


@dataclass(frozen=True, slots=True, eq=False)
class Inspection:
    """A defect detector's answer. Places are fractions of the upright photo, as crops are."""

    score: float
    threshold: float
    map: Floats = field(repr=False)  # a score for each cell of a grid over `area`
    area: Crop = field(repr=False)  # what the model saw
    reason: ClassVar[None] = None
    error: ClassVar[None] = None

    @property
    def label(self) -> str | None:
        return verdict(self.score, self.threshold)

    guess = label

    @property
    def box(self) -> Crop:
        """The left, top, width and height of the worst place, even if that is normal."""
        rows, columns = self.map.shape
        start = divmod(int(self.map.argmax()), columns)
        high = set(map(tuple, np.argwhere(self.map >= _BOXED * self.map[start]).tolist()))
        joined = [start]
        for row, column in joined:  # which grows as it goes
            near = high & {(row + a, column + b) for a in (-1, 0, 1) for b in (-1, 0, 1)}
            high -= near
            joined += near
        (top, bottom), (left, right) = ((min(at), max(at) + 1) for at in zip(*joined, strict=True))
        x, y, width, height = self.area
        across, down = width / columns, height / rows
        return x + left * across, y + top * down, (right - left) * across, (bottom - top) * down

    def map_at(self, width: int, height: int) -> Floats:
        """The map over a whole photo of this size. It is 0 where the model does not look."""
        x, y, across, down = self.area
        left, top = min(round(x * width), width - 1), min(round(y * height), height - 1)
        size = max(1, round(across * width)), max(1, round(down * height))
        whole = Image.new("F", (width, height))
        whole.paste(Image.fromarray(self.map).resize(size, Image.Resampling.BILINEAR), (left, top))
        return np.asarray(whole)

    def heat(self, width: int, height: int) -> Floats:
        """From 0 to 1. The threshold sets the scale, so a good part is cold."""
        cold, hot = _COLD * self.threshold, max(_HOT * self.threshold, float(self.map.max()))
        cold = max(cold, hot / 3)  # or a large defect's surroundings would glow too
        return ((self.map_at(width, height) - cold) / (hot - cold)).clip(0, 1)

    def heat_map(self, source: "Source", longest: int | None = None) -> Pixels:
        """The photo, glowing where it is unusual, with a box around an anomaly."""
        from edgecls.display.montage import marked
        from edgecls.preprocessing.resize import preprocess, scaled_to, view_size

        sides = view_size(source, UPRIGHT)
        longest = longest or round(min(max(*sides, _SHORTEST_DRAWN), _LONGEST_DRAWN))
        width, height = scaled_to(sides, longest)
        photo = preprocess(source, InputSpec(height, width, 3))
        return marked(photo, self.heat(width, height), self.box if self.label == ANOMALY else None)

    def to_json(self, top: int = 0) -> dict[str, Any]:
        figures = {"score": round(self.score, 6), "threshold": self.threshold}
        return {"label": self.label, **figures, "box": [round(each, 4) for each in self.box]}

    def cells(self, top: int) -> dict[str, Any]:
        record = self.to_json()
        return record | dict(zip(_BOX_COLUMNS, record["box"], strict=True))

    def text(self, top: int) -> str:
        figures = f"score {self.score:.2f}, threshold {self.threshold:.2f}"
        if self.label == ANOMALY:
            figures += ", box " + ",".join(f"{each:.2f}" for each in self.box)
        return f"{self.label} ({figures})"
