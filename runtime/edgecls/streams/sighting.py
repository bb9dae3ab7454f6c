from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgecls.streams.frame import Frame

HOLD_SECONDS = 2.0  # for a scene, and for MQTT


class NoAnswer:
    """A region's result while there is nothing to say of it."""

    label = guess = error = None
    score = 0.0

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def to_json(self, top: int = 0) -> dict[str, Any]:
        return {"label": None, "score": self.score, "reason": self.reason}

    cells = to_json

    def text(self, top: int) -> str:
        return self.reason


UNAVAILABLE = NoAnswer("unavailable")  # the camera is down
UNSTEADY = NoAnswer("unsteady")  # the last label has gone, and no other has held


@dataclass(frozen=True, eq=False)
class Sighting:
    """A result, and where it came from."""

    input: str  # a file's name, or a stream's without its secrets
    result: (
        Any  # the task's own, smoothed and held if that was asked for, `NoAnswer`, or `Unreadable`
    )
    frame: "Frame | None" = None
    changed: bool = True  # since the last readable frame. The first counts as a change.
    numbered: bool = False  # it is one frame of many, and not a photo
    region: str | None = None
    repeated: bool = False  # the frame was skipped, or has the same error as the last
    own: Any = None  # the frame's result, before it was smoothed and held

    @property
    def label(self) -> str | None:
        """None for a frame that is unfamiliar, under `min_score` or unreadable, or for none."""
        return None if self.result.error else self.result.label

    @property
    def is_live(self) -> bool:
        return bool(self.frame and self.frame.live)

    @property
    def origin(self) -> dict[str, Any]:
        origin: dict[str, Any] = {"input": self.input}
        if self.region is not None:
            origin["region"] = self.region
        if self.frame and self.numbered:
            origin |= {"frame": self.frame.index, "seconds": round(self.frame.seconds or 0, 3)}
        return origin

    def to_json(self, top: int = 5) -> dict[str, Any]:
        return self.origin | self.result.to_json(top)
