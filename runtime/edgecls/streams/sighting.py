from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgecls.streams.frame import Frame


@dataclass(frozen=True, eq=False)
class Sighting:
    """A result, and where it came from."""

    input: str  # a file's name, or a stream's without its secrets
    result: Any  # the task's own, smoothed if that was asked for, or `Unreadable`
    frame: "Frame | None" = None
    changed: bool = True  # since the last readable frame. The first counts as a change.
    numbered: bool = False  # it is one frame of many, and not a photo

    @property
    def label(self) -> str | None:
        """None for a frame that is unfamiliar, under `min_score`, or unreadable."""
        return None if self.result.error else self.result.label

    @property
    def is_live(self) -> bool:
        return bool(self.frame and self.frame.live)

    @property
    def origin(self) -> dict[str, Any]:
        if not (self.frame and self.numbered):
            return {"input": self.input}
        seconds = round(self.frame.seconds or 0, 3)
        return {"input": self.input, "frame": self.frame.index, "seconds": seconds}

    def to_json(self, top: int = 5) -> dict[str, Any]:
        return self.origin | self.result.to_json(top)
