"""Starting the service."""

import os
from pathlib import Path
from typing import Any

from edgecls.errors import require_extra
from edgecls.scene import Scene, filled_in
from edgecls.scenefile import load_scene, read_scene_file, require_regions
from edgecls.serving.current import CurrentModel
from edgecls.serving.service import Service
from edgecls.streams.names import check_stream
from edgecls.system.files import is_scene
from edgecls.system.memory import share_one_heap
from edgecls.system.terminal import say


def serve(model: str | os.PathLike[str], **options: Any) -> None:
    """Answer over HTTP until interrupted. `options` are `Service`'s, and replace a scene's."""
    require_extra(
        "serve", "Serving", "starlette", "uvicorn", "prometheus_client", "python_multipart"
    )
    from edgecls.serving.access.listening import listening
    from edgecls.serving.app import Routes

    path = Path(model)
    stated = read_scene_file(path).local_options if is_scene(path) else {}
    service = Service(**filled_in(stated, path, options))
    if service.camera:
        check_stream(service.camera)

    def load(path: Path) -> Scene:
        scene = load_scene(path, **service.loading)
        if not service.camera:  # with one, the page is where the first region is drawn
            require_regions(scene)
        return scene.with_min_score(options["min_score"]) if "min_score" in options else scene

    share_one_heap()
    current = CurrentModel(path, load)
    app = Routes(current, service).app()
    with listening(app, service.host, service.port, service.token, service.allowed_hosts) as server:
        say(f"Serving {current.loaded.scene.path} on {server.address}")
        if server.token and not service.token:
            say(f"Its token is {server.token}. Open {server.link}")
        header = " -H 'Authorization: Bearer TOKEN'" if server.token else ""
        if current.loaded.scene.regions:
            say(f"Next: curl{header} --data-binary @photo.jpg {server.address}predict")
        else:
            say('Next: open that address, and press "Draw a region".')
        server.run()
