"""The service's own camera, and its latest label."""

import base64
import logging
import math
import threading
from collections.abc import Callable
from contextlib import nullcontext
from time import monotonic
from typing import Any

import numpy as np

from edgecls.errors import EdgeclsError
from edgecls.manifest import InputSpec
from edgecls.model import Model
from edgecls.pictures import encode
from edgecls.preprocessing import preprocess
from edgecls.serving.current import CurrentModel
from edgecls.serving.service import Service
from edgecls.streams import Sighting, open_stream, watch
from edgecls.streams.frame import least_size
from edgecls.streams.sources import PHOTO

_PREVIEW_WIDTH = 640
_RETRY_SECONDS = 5


class Camera:
    def __init__(self, source: str, current: CurrentModel, service: Service) -> None:
        self.source, self.current, self.service = source, current, service
        self.latest: Sighting | None = None
        self.problem = "No frame has come yet."
        self._pipe = open_stream(source) if source == "-" else None  # which cannot be opened again

    def run(self, stop: threading.Event, count: Callable[[str | None], None]) -> None:
        """A camera that is missing at boot may yet be plugged in. A video is played in a loop."""
        while not stop.is_set():
            try:
                self._watch(self.current.loaded.model, stop, count)
            except EdgeclsError as error:
                if str(error) != self.problem:
                    logging.getLogger("edgecls").warning("%s", error)
                self.latest, self.problem = None, str(error)
                stop.wait(_RETRY_SECONDS)

    def snapshot(self) -> dict[str, Any]:
        if not (seen := self.latest):
            return {"error": self.problem}
        picture = seen.frame.picture
        if isinstance(picture, np.ndarray):
            height, width, _ = picture.shape
            scale = min(1, _PREVIEW_WIDTH / width)
            small = InputSpec(max(1, round(height * scale)), round(width * scale), 3)
            picture = encode(preprocess(picture, small), "JPEG")
        return {
            **seen.result.to_json(min_score=self.service.min_score),
            "frame": seen.frame.index,
            "age_seconds": round(monotonic() - seen.frame.arrived, 3),
            "jpeg": base64.b64encode(picture).decode(),
        }

    def _watch(
        self, model: Model, stop: threading.Event, count: Callable[[str | None], None]
    ) -> None:
        width, height = map(math.ceil, least_size(model.manifest.input))
        spec = InputSpec(max(height, PHOTO.height // 2), max(width, PHOTO.width // 2), 3)
        service, started = self.service, monotonic()
        with nullcontext(self._pipe) if self._pipe else open_stream(self.source, spec) as stream:
            for seen in watch(model, stream, service.fps, service.smooth, service.min_score):
                if not seen.result.error:
                    self.latest = seen
                    count(seen.label)
                early = 0 if seen.frame.live else started + (seen.frame.seconds or 0) - monotonic()
                if stop.wait(max(0, early)) or model is not self.current.loaded.model:
                    return
        if self._pipe:
            stop.wait()
