"""Keeping silent clients from using up the process's file descriptors."""

import asyncio
import sys
from typing import Any, ClassVar

from uvicorn.protocols.http.auto import AutoHTTPProtocol

HEADER_SECONDS = 10
_MOST_CONNECTIONS = 4096


def most_connections() -> int:
    """A quarter of the descriptors stay free: for a burst of new connections, and for our files."""
    if sys.platform == "win32":
        return _MOST_CONNECTIONS
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_CONNECTIONS if limit < 0 else min(_MOST_CONNECTIONS, limit * 3 // 4)


class ImpatientProtocol(AutoHTTPProtocol):  # type: ignore[misc,valid-type]
    """uvicorn times out only a connection that is idle after an answer, and one byte ends that.

    Here, a request's headers must come in time. With too many connections, the one that has waited
    longest for a request makes room.
    """

    _waiting: ClassVar[dict["ImpatientProtocol", asyncio.TimerHandle]] = {}  # oldest first

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_request()
        if len(self.connections) > most_connections():
            next(iter(self._waiting))._give_up()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._is_answering():
            self._stop_waiting()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self._is_answering():
            self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _is_answering(self) -> bool:
        return bool(self.cycle) and not self.cycle.response_complete

    def _await_request(self) -> None:
        self._stop_waiting()
        self._waiting[self] = self.loop.call_later(HEADER_SECONDS, self._give_up)

    def _stop_waiting(self) -> None:
        if timer := self._waiting.pop(self, None):
            timer.cancel()

    def _give_up(self) -> None:
        self._stop_waiting()
        self.transport.abort()
