"""Handing changes to something slow, beside the stream."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from edgecls.errors import EdgeclsError
from edgecls.streams.sighting import Sighting
from edgecls.system.terminal import say

Record = dict[str, Any]

TIMEOUT_SECONDS = 10
MOST_WAITING = 100
_MOST_TIMEOUTS = 2  # in a row, while a recording or the exit waits


class Delivery:
    """Delivers changes in order, on a thread of its own.

    A recording waits for it, so that every change counts. A camera cannot, so when it falls far
    behind, the oldest are dropped.
    """

    def __init__(self, name: str, deliver: Callable[[Record], None], top: int) -> None:
        self._name, self._deliver, self._top = name, deliver, top
        self._waiting: deque[Record] = deque()
        self._dropped = self._timeouts = 0
        self._live = self._closing = False
        self._changed = threading.Condition()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def __enter__(self) -> "Delivery":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._changed:
            self._closing = True
            if failure in (KeyboardInterrupt, SystemExit):
                self._waiting.clear()  # only the delivery that has begun is finished
            self._changed.notify_all()
        self._worker.join()
        if self._dropped and not failure:
            raise EdgeclsError(f"{self._name} missed {self._dropped:,} changes: it was too slow.")

    def __call__(self, seen: Sighting) -> None:
        with self._changed:
            self._live = seen.is_live
            if not self._live:
                self._changed.wait_for(lambda: len(self._waiting) < MOST_WAITING)
            elif len(self._waiting) >= MOST_WAITING:
                say(f"{self._name} cannot keep up, and misses a change. Try --hold.")
                self._waiting.popleft()
                self._dropped += 1
            self._waiting.append(seen.to_json(self._top))
            self._changed.notify_all()

    def _work(self) -> None:
        while record := self._next():
            if self._timeouts >= _MOST_TIMEOUTS and (self._closing or not self._live):
                self._dropped += 1
                continue
            try:
                self._timeouts, timeouts = 0, self._timeouts
                self._deliver(record)
            except TimeoutError:
                self._timeouts = timeouts + 1
                say(f"{self._name} failed: it took over {TIMEOUT_SECONDS:g} seconds.")
            except (OSError, ValueError) as error:
                say(f"{self._name} failed: {error}.")

    def _next(self) -> Record | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing)
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting else None
