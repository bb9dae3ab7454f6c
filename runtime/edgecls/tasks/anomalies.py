"""What the tasks share that learn only normal pictures, and call any other an anomaly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from edgecls.system.records import RecordError
from edgecls.tasks.task import Task

NORMAL, ANOMALY = "normal", "anomaly"


@dataclass(frozen=True)
class AnomalyTask(Task):
    """Its results also have `heat_map(source)`: a picture of where the anomaly is."""

    threshold: float | None  # the score above which a picture is an anomaly. Export sets it.
    normal: str | None  # the one class that it was trained on

    @property
    def answers(self) -> list[str]:
        return [NORMAL, ANOMALY]

    def check(self) -> None:
        if self.labels or not (self.threshold is None or self.threshold > 0):
            raise RecordError("has labels, or a threshold that is not above 0")

    def smoothed(self, recent: Sequence[Any], min_score: float) -> Any:
        return replace(recent[-1], score=sum(each.score for each in recent) / len(recent))

    def reason_to_save(self, result: Any, min_score: float) -> str | None:
        return ANOMALY if result.label == ANOMALY else None


def verdict(score: float, threshold: float | None) -> str | None:
    """None from a model that has no threshold. A score that is no number is an anomaly."""
    if threshold is None:
        return None
    return NORMAL if score <= threshold else ANOMALY
