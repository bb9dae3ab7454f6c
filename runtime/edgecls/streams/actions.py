"""Running a command or calling a webhook when the label changes, without holding up the stream."""

import json
import logging
import os
import subprocess
import threading
from base64 import b64encode
from collections import deque
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import Request, urlopen

from edgecls.errors import OptionError
from edgecls.stream_names import without_secrets

TIMEOUT_SECONDS = 10
MOST_WAITING = 100
_log = logging.getLogger("edgecls")


class Actions:
    """They run in order, on one thread. If they fall far behind, the oldest are dropped."""

    def __init__(self, command: str | None, webhook: str | None) -> None:
        if webhook and not webhook.startswith(("http://", "https://")):
            raise OptionError("--webhook takes an http:// or https:// address.")
        self.command, self.webhook = command, webhook
        self._waiting: deque[dict[str, Any] | None] = deque(maxlen=MOST_WAITING)
        self._arrived = threading.Condition()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def __call__(self, record: dict[str, Any] | None) -> None:
        with self._arrived:
            if len(self._waiting) == MOST_WAITING:
                _log.warning("The actions cannot keep up with the changes. Try --smooth.")
            self._waiting.append(record)
            self._arrived.notify()

    def close(self) -> None:
        """Wait for those that are left."""
        self(None)
        self._worker.join()

    def _work(self) -> None:
        while True:
            with self._arrived:
                self._arrived.wait_for(lambda: self._waiting)
                record = self._waiting.popleft()
            if record is None:
                return
            if self.command:
                _run(self.command, record)
            if self.webhook:
                _post(self.webhook, record)


def _run(command: str, record: dict[str, Any]) -> None:
    """The label goes in the environment, never into the command, so no shell can run it."""
    values = {
        f"EDGECLS_{key.upper()}": str(record[key] or "") for key in ("input", "label", "score")
    }
    try:
        subprocess.run(
            command,
            shell=True,
            input=json.dumps(record).encode() + b"\n",
            stdout=2,  # stdout is for results
            env=os.environ | values,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
    except (subprocess.SubprocessError, OSError, ValueError) as error:
        _log.warning("--on-change failed: %s", error)


def _post(address: str, record: dict[str, Any]) -> None:
    headers = {"Content-Type": "application/json"}
    try:
        parts = urlsplit(address)
        user, _, host = parts.netloc.rpartition("@")
        if user:
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(user)).decode()}"
        request = Request(
            parts._replace(netloc=host).geturl(), json.dumps(record).encode(), headers
        )
        urlopen(request, timeout=TIMEOUT_SECONDS).close()
    except (OSError, HTTPException, ValueError) as error:
        reason = error if isinstance(error, OSError) else "its address or answer is not valid"
        _log.warning("The webhook on %s failed: %s", without_secrets(address), reason)
