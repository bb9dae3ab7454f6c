"""Opening a port, behind the guard."""

import re
import secrets
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp

from edgecls.errors import EdgeclsError, OptionError
from edgecls.serving.access.addresses import is_loopback
from edgecls.serving.access.connections import ImpatientProtocol
from edgecls.serving.access.guard import Guard


class Server(NamedTuple):
    address: str
    token: str | None
    run: Callable[[], None]  # until it is interrupted

    @property
    def link(self) -> str:
        return f"{self.address}#token={self.token}" if self.token else self.address


@contextmanager
def listening(
    app: ASGIApp, host: str, port: int, token: str | None = None, names: Iterable[str] = ()
) -> Iterator[Server]:
    """Any `host` but loopback gets a token. `names` are more that it answers to."""
    if token and not re.fullmatch("[!-~]+", token):
        raise OptionError("The token must be ASCII, without spaces.")
    token = token or (None if is_loopback(host) else secrets.token_urlsafe(24))
    config = uvicorn.Config(
        Guard(app, host, names, token),
        http=ImpatientProtocol,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=10,
    )
    with _socket(host, port) as listener:
        name = socket.gethostname() if host in ("0.0.0.0", "::", "") else host
        address = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}/"
        yield Server(address, token, lambda: uvicorn.Server(config).run([listener]))


def _socket(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise EdgeclsError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
