"""Posting the answer to an address when the label changes."""

import json
import threading
from base64 import b64encode
from functools import partial
from http.client import HTTPException
from queue import Empty, SimpleQueue
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from edgecls.outputs import Setting, delivery
from edgecls.outputs.delivery import Delivery, Record
from edgecls.system.passwords import well_formed, without_secrets


def open_webhook(setting: Setting) -> Delivery:
    address = str(setting.options.webhook)
    post = partial(_post_in_time, well_formed(address))
    return Delivery(
        f"The webhook on {without_secrets(address)}", post, setting.options.labels_listed
    )


def _post_in_time(address: str, record: Record) -> None:
    """A socket's timeout is for each read, so an answer that trickles in would never meet it."""
    outcome: SimpleQueue[OSError | None] = SimpleQueue()
    threading.Thread(target=lambda: outcome.put(_post(address, record)), daemon=True).start()
    try:
        if error := outcome.get(timeout=delivery.TIMEOUT_SECONDS):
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
        build_opener(_NoRedirects).open(request, timeout=delivery.TIMEOUT_SECONDS + 1).close()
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
