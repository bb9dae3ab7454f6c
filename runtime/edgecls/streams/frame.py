from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic

from edgecls.arrays import Pixels
from edgecls.preprocessing.spec import InputSpec


@dataclass
class Frame:
    """A frame is turned into a picture only if it is used: most of a fast camera's are not."""

    convert: Callable[[], bytes | Pixels] = field(repr=False)
    size: int  # the bytes that it holds while it waits
    live: bool  # a newer frame replaces it
    seconds: float | None = None  # into the recording, or since the stream was opened
    index: int = 0  # counting those that were skipped
    arrived: float = field(default_factory=monotonic)

    @cached_property
    def picture(self) -> bytes | Pixels:
        """JPEG bytes, or an RGB array."""
        return self.convert()


def least_size(spec: InputSpec) -> tuple[float, float]:
    """The width and height that a whole frame needs, to give `spec` all its pixels."""
    _, _, across, down = spec.crop or (0, 0, 1, 1)
    width, height = spec.width / across, spec.height / down
    return (height, width) if spec.rotate in (90, 270) else (width, height)
