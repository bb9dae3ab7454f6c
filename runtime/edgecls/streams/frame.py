from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic

from edgecls.arrays import Pixels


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
