"""Running a command or calling a webhook when the label changes."""

import json
import logging
import os
import signal
import subprocess
import threading
from base64 import b64encode
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from queue import Empty, SimpleQueue
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from edgecls.errors import EdgeclsError, OptionError
from edgecls.system.passwords import well_formed, without_secrets

Record = dict[str, Any]

TIMEOUT_SECONDS = 10
MOST_WAITING = 100
_MOST_TIMEOUTS = 2  # in a row, while a recording or the exit waits
_log = logging.getLogger("edgecls")


class Action:
    """Delivers changes in order, on a thread of its own.

    A recording waits for it, so that every change counts. A camera cannot, so when it falls far
    behind, the oldest are dropped.
    """

    def __init__(self, name: str, deliver: Callable[[Record], None]) -> None:
        self._name, self._deliver = name, deliver
        self._waiting: deque[Record] = deque()
        self._dropped = self._timeouts = 0
        self._live = self._closing = False
        self._changed = threading.Condition()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def __enter__(self) -> "Action":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._changed:
            self._closing = True
            if failure in (
                KeyboardInterrupt,
                SystemExit,
            ):  # only the delivery that has begun is finished
                self._waiting.clear()
            self._changed.notify_all()
        self._worker.join()
        if self._dropped and not failure:
            raise EdgeclsError(f"{self._name} missed {self._dropped:,} changes: it was too slow.")

    def __call__(self, record: Record, live: bool) -> None:
        with self._changed:
            self._live = live
            if not live:
                self._changed.wait_for(lambda: len(self._waiting) < MOST_WAITING)
            elif len(self._waiting) >= MOST_WAITING:
                _log.warning("%s cannot keep up, and misses a change. Try --smooth.", self._name)
                self._waiting.popleft()
                self._dropped += 1
            self._waiting.append(record)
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
                _log.warning("%s failed: it took over %g seconds.", self._name, TIMEOUT_SECONDS)
            except (OSError, ValueError) as error:
                _log.warning("%s failed: %s.", self._name, error)

    def _next(self) -> Record | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing)
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting else None


def command_action(command: str) -> Action:
    return Action("--on-change", partial(_run, command))


def webhook_action(address: str) -> Action:
    if not address.startswith(("http://", "https://")):
        raise OptionError("--webhook takes an http:// or https:// address.")
    name = f"The webhook on {without_secrets(address)}"
    return Action(name, partial(_post_in_time, well_formed(address)))


def _run(command: str, record: Record) -> None:
    """The label goes in the environment, never into the command, so no shell can run it."""
    values = {
        f"EDGECLS_{key.upper()}": "" if record[key] is None else str(record[key])
        for key in ("input", "label", "score")
    }
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=2,  # stdout is for results
        env=os.environ | values,
        start_new_session=True,  # so that all it starts can be ended with it
    ) as shell:
        try:
            shell.communicate(json.dumps(record).encode() + b"\n", TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired as error:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL) if os.name == "posix" else shell.kill()
            raise TimeoutError from error
    if shell.returncode:
        raise OSError(f"it ended with status {shell.returncode}")


def _post_in_time(address: str, record: Record) -> None:
    """A socket's timeout is for each read, so an answer that trickles in would never meet it."""
    outcome: SimpleQueue[OSError | None] = SimpleQueue()
    threading.Thread(target=lambda: outcome.put(_post(address, record)), daemon=True).start()
    try:
        if error := outcome.get(timeout=TIMEOUT_SECONDS):
            raise error
    except Empty:
        raise TimeoutError from None


def _post(address: str, record: Record) -> OSError | None:
    headers = {"Content-Type": "application/json"}
    try:
        parts = urlsplit(address)
        user, _, host = parts.netloc.rpartition("@")
        if user:
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(user)).decode()}"
        request = Request(
            parts._replace(netloc=host).geturl(), json.dumps(record).encode(), headers
        )
        build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS + 1).close()
    except HTTPError as error:
        error.close()
        moved = ". It has moved, so give its new address" if error.code // 100 == 3 else ""
        return OSError(f"it answered {error.code}{moved}")
    except OSError as error:
        return OSError(getattr(error, "reason", error))
    except (HTTPException, ValueError):
        return OSError("its address or answer is not valid")
    return None


class _NoRedirects(HTTPRedirectHandler):
    """Following one would drop the body, and hand the password to wherever it leads."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None
