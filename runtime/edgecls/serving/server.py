"""Starting the service."""

import os
import re
import secrets
import socket
from pathlib import Path
from typing import Any

from edgecls.errors import EdgeclsError, OptionError, require_extra
from edgecls.model import load
from edgecls.serving.addresses import is_loopback
from edgecls.serving.current import CurrentModel
from edgecls.serving.service import Service
from edgecls.streams.names import check_stream
from edgecls.system.terminal import say


def serve(model: str | os.PathLike[str], **options: Any) -> None:
    """Answer over HTTP until interrupted. `options` are the fields of `Service`."""
    require_extra(
        "serve", "Serving", "starlette", "uvicorn", "prometheus_client", "python_multipart"
    )
    import uvicorn

    from edgecls.serving.app import Routes
    from edgecls.serving.connections import ImpatientProtocol
    from edgecls.serving.guard import Guard

    service = Service(**options)
    if service.camera:
        check_stream(service.camera)
    if service.token and not re.fullmatch("[!-~]+", service.token):
        raise OptionError("The token must be ASCII, without spaces.")
    current = CurrentModel(
        Path(model), lambda path: load(path, **service.loading).with_min_score(service.min_score)
    )
    generated = "" if service.token or is_loopback(service.host) else secrets.token_urlsafe(24)
    routes = Routes(current, service).app()
    app = Guard(routes, service.host, service.allowed_hosts, service.token or generated)

    with _listening(service.host, service.port) as listener:
        everywhere = service.host in ("0.0.0.0", "::", "")
        host = socket.gethostname() if everywhere else service.host
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        say(f"Serving {current.loaded.model.path} on {address}")
        if generated:
            say(f"Its token is {generated}. Open {address}#token={generated}")
        header = " -H 'Authorization: Bearer TOKEN'" if service.token or generated else ""
        say(f"Next: curl{header} --data-binary @photo.jpg {address}predict")
        config = uvicorn.Config(
            app,
            http=ImpatientProtocol,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=10,
        )
        uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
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
