"""Who may call the service."""

import hmac
import socket
from collections.abc import Iterable

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from edgecls.serving.access.addresses import host_name, is_loopback

# They show no picture and no label.
_OPEN_PATHS = ("/", "/page.css", "/page.js", "/parts.js", "/healthz")


class Guard:
    """A web page on another site can reach a loopback port through its visitor's browser.

    The Origin check stops it from calling directly, and the Host check stops it from pointing a
    name of its own at this address.
    """

    def __init__(self, app: ASGIApp, host: str, names: Iterable[str], token: str | None) -> None:
        self.app, self.local = app, is_loopback(host)
        own = socket.gethostname()
        machine = () if self.local else (own, f"{own}.local")
        self.names = {name.lower() for name in ("localhost", host, *machine, *names)}
        self.authorization = token and f"bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b"").lower(), headers.get(b"origin")
        name, is_address = host_name(host)
        if name not in self.names and not (is_loopback(name) if self.local else is_address):
            return refuse(403, "This Host is not allowed. Start the service with --allow-host.")
        if origin is not None and origin.lower().partition(b"://")[2] != host:
            return refuse(403, "Calls from a page on another site are not allowed.")
        if self.authorization and scope["path"] not in _OPEN_PATHS:
            given = headers.get(b"authorization", b"")
            if not hmac.compare_digest(given[:7].lower() + given[7:], self.authorization):
                challenge = {"WWW-Authenticate": "Bearer"}
                return refuse(401, "Send the header Authorization: Bearer TOKEN.", challenge)
        return None


def refuse(status: int, reason: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": reason}, status, headers)
