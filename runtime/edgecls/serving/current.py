"""The model in use. A new file replaces it between one request and the next."""

import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecls.errors import EdgeclsError
from edgecls.model import Model
from edgecls.system.terminal import say

_POLL_SECONDS = 0.25


class Loaded(NamedTuple):
    model: Model
    sha256: str


class CurrentModel:
    def __init__(self, path: Path, load: Callable[[Path], Model]) -> None:
        self._path, self._load = path, load
        self._tried = self._signature()
        self.loaded = self._prepare()

    def follow(self, stop: threading.Event, count: Callable[[str], None]) -> None:
        seen = self._tried
        while not stop.wait(_POLL_SECONDS):
            before, seen = seen, self._signature()
            if seen == before != self._tried:  # it has changed, and is no longer being copied
                self._tried = seen
                count(self._replace())

    def _replace(self) -> str:
        try:
            loaded = self._prepare()
        except (EdgeclsError, OSError, RuntimeError) as error:
            say(f"Keeping the old model. {error}")
            return "refused"
        if loaded.sha256 != self.loaded.sha256:
            self.loaded = loaded
            say(f"Now serving {loaded.model.path} ({loaded.sha256[:12]}).")
        return "loaded"

    def _prepare(self) -> Loaded:
        model = self._load(self._path)
        model.predict(np.zeros(model.manifest.input.shape, np.uint8))
        return Loaded(model, hashlib.sha256(model.file.content).hexdigest())

    def _signature(self) -> object:
        try:
            folders = (self._path, self._path / "export") if self._path.is_dir() else ()
            paths = [self._path, *(path for folder in folders for path in folder.glob("*"))]
            return [(s.st_ino, s.st_size, s.st_ctime_ns) for s in map(Path.stat, paths)]
        except OSError:
            return None
