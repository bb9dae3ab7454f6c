"""The model or scene in use. A new file replaces it between one request and the next."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecls.errors import EdgeclsError
from edgecls.scene import Scene
from edgecls.scenefile import model_path, read_scene_file
from edgecls.system.files import is_scene
from edgecls.system.terminal import say

_POLL_SECONDS = 0.25
_RELOADED = "min_score"  # the one option of a scene that needs no restart


class Loaded(NamedTuple):
    scene: Scene
    sha256: str


class CurrentModel:
    def __init__(self, path: Path, load: Callable[[Path], Scene]) -> None:
        self._path, self._load = path, load
        self.check: Callable[[Scene], None] = lambda scene: None  # which may refuse a new one
        self.loaded = self._prepare()

    def follow(self, stop: threading.Event, count: Callable[[str], None]) -> None:
        seen = self._tried
        while not stop.wait(_POLL_SECONDS):
            before, seen = seen, self._signature()
            if seen == before != self._tried:  # it has changed, and is no longer being copied
                count(self._replace())

    def _replace(self) -> str:
        try:
            loaded = self._prepare()
        except (EdgeclsError, OSError, RuntimeError) as error:
            say(f"Keeping the old {'model' if self.loaded.scene.lone else 'scene'}. {error}")
            return "refused"
        if loaded.sha256 != self.loaded.sha256:
            old, self.loaded = self.loaded.scene.options, loaded
            say(f"Now serving {loaded.scene.path} ({loaded.sha256[:12]}).")
            if changed := {name for name, _ in old.items() ^ loaded.scene.options.items()} - {
                _RELOADED
            }:
                say(f"Restart the service for the change of {', '.join(sorted(changed))}.")
        return "loaded"

    def _prepare(self) -> Loaded:
        self._watched = {self._path}
        if is_scene(self._path):
            with suppress(EdgeclsError, OSError):  # loading says what is wrong
                file = read_scene_file(self._path)
                self._watched |= {model_path(file, region) for region in file.regions}
        self._tried = self._signature()
        scene = self._load(self._path)
        for _, model, *_ in scene.regions:
            model.predict(np.zeros(model.manifest.input.shape, np.uint8))
        self.check(scene)
        return Loaded(scene, digest(scene))

    def _signature(self) -> object:
        return {path: _signature(path) for path in self._watched}


def digest(scene: Scene) -> str:
    """The SHA-256 of a lone model's file, or of a scene's text and its models' files."""
    hashed = hashlib.sha256(scene.text.encode())
    for region in scene.regions:
        hashed.update(region.model.file.content)
    return hashed.hexdigest()


def _signature(path: Path) -> object:
    try:
        folders = (path, path / "export") if path.is_dir() else ()
        paths = [path, *(each for folder in folders for each in folder.glob("*"))]
        return [(s.st_ino, s.st_size, s.st_ctime_ns) for s in map(Path.stat, paths)]
    except OSError:
        return None
