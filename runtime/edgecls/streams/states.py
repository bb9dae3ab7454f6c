"""A region's state: the last label that has held."""

import math
from collections import deque
from typing import Any

from edgecls.model import Model
from edgecls.streams.sighting import HOLD_SECONDS, UNAVAILABLE, UNSTEADY
from edgecls.tasks import Result

_HOLDS_UNTIL_UNSTEADY = 3
_ROUNDING = 1e-6


class State:
    """Having no label is a state like any other, and must hold as long."""

    def __init__(self, model: Model, smooth: int, hold: float, before: "State | None") -> None:
        """It carries on from the state `before` a new model, if that model has its label."""
        self._model, self._hold = model, hold
        self._recent: deque[Result] = deque(maxlen=smooth)
        self.result: Any = UNAVAILABLE
        self.seen: Result | None = None  # the last vote
        self.latest: Result | None = None  # and the same, smoothed
        self._lost: Any = None  # the result before the camera went down
        self._rival: str | None = None  # another label, which has been seen without a break
        self._rival_since: float | None = None
        self._confirmed: float | None = None  # when `result` was last seen
        if before and before.result.label in (None, *model.task.answers):
            self.result, self._lost = before.result, before._lost
            self._rival, self._rival_since = before._rival, before._rival_since
            self._confirmed = before._confirmed

    def lose(self) -> bool:
        """The camera is down. Whether that is news."""
        if is_news := self.result is not UNAVAILABLE or not self._lost:
            self._lost, self.result = self.result, UNAVAILABLE
        return is_news

    def forget(self) -> None:
        """Earlier votes no longer count, as after a gap."""
        self._recent.clear()
        self._rival_since = self._confirmed = None

    def agrees(self, result: Result) -> bool:
        return self.result is not UNAVAILABLE and result.label == self.result.label

    @property
    def decision_due(self) -> float:
        """When another label will have held, if one is on its way."""
        if self._rival_since is None:
            return math.inf
        # Even the first must hold a little, as a camera's first frames are often dark or grey.
        is_no_change = self._lost in (None, UNAVAILABLE) or self._lost.label == self._rival
        is_first = self.result is UNAVAILABLE and is_no_change
        return self._rival_since + (min(self._hold, HOLD_SECONDS) if is_first else self._hold)

    def vote(self, seen: Result, now: float, live: bool) -> bool:
        """Whether that changes the state."""
        self.seen = seen
        result = self.latest = self._smoothed(seen)
        if self._confirmed is None:
            self._confirmed = now
        if self.agrees(result):
            self._become(result, now)
            return False
        # The average of two clear labels is unsure, and that is no reason to pass through unknown.
        if not (self._hold and result.label is None and seen.label is not None):
            if self._rival_since is None or result.label != self._rival:
                self._rival, self._rival_since = result.label, now
            if now >= self.decision_due - _ROUNDING or (self.result is UNAVAILABLE and not live):
                self._become(result, now)
                return True
        is_unknown = self.result.label is None and self.result is not UNAVAILABLE
        if not is_unknown and now >= self._confirmed + _HOLDS_UNTIL_UNSTEADY * self._hold:
            self.result = UNSTEADY
            return True
        return False

    def _smoothed(self, seen: Result) -> Result:
        if self._recent.maxlen == 1:
            return seen
        self._recent.append(seen)
        return self._model.task.smoothed(self._recent, self._model.min_score)

    def _become(self, result: Result, now: float) -> None:
        self.result, self._confirmed, self._rival_since = result, now, None
