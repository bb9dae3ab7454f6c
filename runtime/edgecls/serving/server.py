"""Starting the service."""

import os
import re
import secrets
import socket
from pathlib import Path
from typing import Any

from edgecls.errors import EdgeclsError, OptionError, require_extra
from edgecls.scene import Scene, filled_in
from edgecls.scenefile import load_scene, read_scene_file, require_regions
from edgecls.serving.access.addresses import is_loopback
from edgecls.serving.current import CurrentModel
from edgecls.serving.service import Service
from edgecls.streams.names import check_stream
from edgecls.system.files import is_scene
from edgecls.system.terminal import say


def serve(model: str | os.PathLike[str], **options: Any) -> None:
    """Answer over HTTP until interrupted. `options` are `Service`'s, and replace a scene's."""
    require_extra(
        "serve", "Serving", "starlette", "uvicorn", "prometheus_client", "python_multipart"
    )
    import uvicorn

    from edgecls.serving.access.connections import ImpatientProtocol
    from edgecls.serving.access.guard import Guard
    from edgecls.serving.app import Routes

    path = Path(model)
    stated = read_scene_file(path).local_options if is_scene(path) else {}
    service = Service(**filled_in(stated, path, options))
    if service.camera:
        check_stream(service.camera)
    if service.token and not re.fullmatch("[!-~]+", service.token):
        raise OptionError("The token must be ASCII, without spaces.")

    def load(path: Path) -> Scene:
        scene = load_scene(path, **service.loading)
        if not service.camera:  # with one, the page is where the first region is drawn
            require_regions(scene)
        return scene.with_min_score(options["min_score"]) if "min_score" in options else scene

    current = CurrentModel(path, load)
    generated = "" if service.token or is_loopback(service.host) else secrets.token_urlsafe(24)
    routes = Routes(current, service).app()
    app = Guard(routes, service.host, service.allowed_hosts, service.token or generated)

    with _listening(service.host, service.port) as listener:
        everywhere = service.host in ("0.0.0.0", "::", "")
        host = socket.gethostname() if everywhere else service.host
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        say(f"Serving {current.loaded.scene.path} on {address}")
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
