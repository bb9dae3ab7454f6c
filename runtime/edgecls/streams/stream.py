"""Reading a source on a thread of its own, so that a slow model never sees a stale frame."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from time import monotonic

from edgecls.errors import StreamError
from edgecls.streams.frame import Frame
from edgecls.system.terminal import say

Connect = Callable[[], Generator[Frame, None, None]]

_MOST_WAITING, _MOST_WAITING_BYTES = 256, 32 << 20
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 5.0


class Stream:
    """Iterating gives every frame of a recording, and the newest frame of a live source.

    A source that cannot be opened is an error. A live one that drops later is tried for ever.
    """

    def __init__(self, name: str, connect: Connect, reconnects: bool = True) -> None:
        self.name = name
        self.problem: str | None = None  # why a live source is away, while it is
        self._waiting: deque[Frame] = deque()
        self._waiting_bytes = self._count = 0
        self._live = self._ended = False
        self._error: Exception | None = None
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._opened, self._reconnects = monotonic(), reconnects
        self._reader = threading.Thread(target=self._read, args=[connect], daemon=True)
        self._reader.start()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Frame]:
        return (frame for frame in self.frames(None) if frame)

    def frames(self, patience: float | None) -> Iterator[Frame | None]:
        """With a None each time that no frame has come for `patience` seconds."""
        while True:
            frame = None
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._ended, patience)
                if self._waiting:
                    frame = self._waiting.popleft()
                    self._waiting_bytes -= frame.size
                    self._changed.notify_all()
                elif self._ended:
                    break
            yield frame
        if self._error:
            raise self._error

    def is_one_picture(self, patience: float = 0.3) -> bool:
        """Whether it ends with its first frame, as a photo on stdin does."""
        with self._changed:
            self._changed.wait_for(lambda: self._count or self._ended)
            return self._changed.wait_for(lambda: self._ended or self._count > 1, patience) and (
                self._count == 1
            )

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._waiting.clear()
            self._ended = True
            self._changed.notify_all()
        self._reader.join(2 if self._reconnects else 0)  # a camera is released; a pipe may block

    def _read(self, connect: Connect) -> None:
        try:
            pause = _FIRST_RETRY
            while not self._closed.is_set():
                before = self._count
                reason = self._read_until_it_drops(connect)
                if self._closed.is_set() or not (self._live and self._reconnects):
                    break
                # An address of one still ends after each frame, and is polled without a word.
                if (reason or self._count != before + 1) and not self.problem:
                    self.problem = f"Lost {self.name} ({reason or 'it ended'})."
                    say(f"{self.problem} Reconnecting.")
                pause = _FIRST_RETRY if self._count > before else min(2 * pause, _LONGEST_RETRY)
                self._closed.wait(pause)
            if not self._count and not self._closed.is_set():
                raise StreamError(f"{self.name} has no frames.")
        except Exception as error:  # the thread that iterates raises it
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read_until_it_drops(self, connect: Connect) -> str | None:
        try:
            with closing(connect()) as frames:
                for frame in frames:
                    if not self._put(frame):
                        break
        except StreamError as error:
            if not (self._live and self._reconnects):
                raise StreamError(f"Cannot read {self.name}: {error}.") from error
            return str(error)
        return None

    def _put(self, frame: Frame) -> bool:
        frame.index, self._live, self.problem = self._count, frame.live, None
        if frame.seconds is None:
            frame.seconds = frame.arrived - self._opened
        with self._changed:
            if frame.live:
                self._waiting.clear()
                self._waiting_bytes = 0
            self._changed.wait_for(self._has_room)
            if self._closed.is_set():
                return False
            self._waiting.append(frame)
            self._waiting_bytes += frame.size
            self._count += 1
            self._changed.notify_all()
        return True

    def _has_room(self) -> bool:
        full = len(self._waiting) >= _MOST_WAITING or self._waiting_bytes > _MOST_WAITING_BYTES
        return self._closed.is_set() or not full
