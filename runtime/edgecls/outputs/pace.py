"""Considering a live camera's frames only now and then, since each is much like the last."""

import math

from edgecls.streams.sighting import Sighting

_SECONDS_APART = 1.0


class Pace:
    """It counts for each region apart."""

    def __init__(self) -> None:
        self._due: dict[str | None, float] = {}

    def admits(self, seen: Sighting) -> bool:
        if seen.frame and seen.frame.live:
            if seen.frame.arrived < self._due.get(seen.region, -math.inf):
                return False
            self._due[seen.region] = seen.frame.arrived + _SECONDS_APART
        return True
