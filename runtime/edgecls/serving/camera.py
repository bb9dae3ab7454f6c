"""The service's own camera, and its latest label."""

import base64
import math
import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from edgecls.errors import EdgeclsError
from edgecls.model import Model
from edgecls.outputs import Setting, open_outputs
from edgecls.preprocessing.decode import encode
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from edgecls.serving.current import CurrentModel
from edgecls.serving.service import Service
from edgecls.streams import Frame, Sighting, Stream, open_stream, watch
from edgecls.streams.frame import least_size
from edgecls.streams.sources import PHOTO
from edgecls.system.terminal import say
from edgecls.tasks import Result

STALE_SECONDS = 5  # after the next frame was due
_PREVIEW_WIDTH = 640
_RETRY_SECONDS = 5

Count = Callable[[str | None, str | None], None]  # takes a label, and the reason for none


class _Latest(NamedTuple):
    result: Result
    frame: Frame
    fresh_until: float


class Camera:
    def __init__(self, source: str, current: CurrentModel, service: Service) -> None:
        self.source, self.current, self.service = source, current, service
        self._latest: _Latest | None = None
        self._stream: Stream | None = None
        self._failure: str | None = None  # why the stream ended
        self._damage: str | None = None  # of the newest frame
        self._started = monotonic()
        self._label: object = object()  # it outlasts a new model, and a new start of the stream
        self._outputs = ExitStack()
        setting = Setting(service, current.loaded.model.task, from_stream=True)
        self._send = self._outputs.enter_context(open_outputs(setting))
        self._pipe = open_stream(source) if source == "-" else None  # which cannot be opened again

    @property
    def problem(self) -> str | None:
        """Why there is no fresh label, if there is none."""
        if failure := self._failure or (self._stream and self._stream.problem):
            return failure
        if self._latest and monotonic() < self._latest.fresh_until:
            return None
        if self._latest:
            return self._damage or f"No frame has come for {self.age_seconds:.0f} seconds."
        return self._damage or "No frame has come yet."

    @property
    def age_seconds(self) -> float:
        return monotonic() - (self._latest.frame.arrived if self._latest else self._started)

    def run(self, stop: threading.Event, count: Count) -> None:
        """A camera that is missing at boot may yet be plugged in. A video is played in a loop."""
        while not stop.is_set():
            try:
                self._watch(self.current.loaded.model, stop, count)
            except Exception as error:  # whatever it is, the camera must be tried again
                known = isinstance(error, EdgeclsError)
                # Another library's message might quote the address.
                failure = str(error) if known else f"Reading the camera raised {type(error)}."
                if failure != self._failure:
                    say(str(failure))
                self._failure = failure
                stop.wait(_RETRY_SECONDS)

    def close(self) -> None:
        try:
            self._outputs.close()
        except EdgeclsError as error:
            say(str(error))

    def snapshot(self) -> dict[str, Any]:
        if (problem := self.problem) or not self._latest:
            return {"error": problem}
        result, frame, *_ = self._latest
        picture = frame.picture
        if isinstance(picture, np.ndarray):
            height, width, _ = picture.shape
            scale = min(1, _PREVIEW_WIDTH / width)
            small = InputSpec(max(1, round(height * scale)), round(width * scale), 3)
            picture = encode(preprocess(picture, small), "JPEG")
        return {
            **result.to_json(),
            "frame": frame.index,
            "age_seconds": round(self.age_seconds, 3),
            "jpeg": base64.b64encode(picture).decode(),
        }

    def _watch(self, model: Model, stop: threading.Event, count: Count) -> None:
        width, height = map(math.ceil, least_size(model.manifest.input))
        spec = InputSpec(max(height, PHOTO.height // 2), max(width, PHOTO.width // 2), 3)
        service, started = self.service, monotonic()
        with nullcontext(self._pipe) if self._pipe else open_stream(self.source, spec) as stream:
            self._stream = stream
            for seen in watch(model, stream, service.fps, service.smooth, service.min_score):
                assert seen.frame
                # A recording's frames are read ahead, and are played as if they were live.
                due = seen.frame.arrived if seen.is_live else started + (seen.frame.seconds or 0)
                taken = due if seen.is_live else monotonic()
                self._note(seen, replace(seen.frame, live=True, arrived=taken), due)
                if not seen.result.error:
                    count(seen.label, seen.result.reason)
                if stop.wait(max(0, due - monotonic())) or model is not self.current.loaded.model:
                    return
        if self._pipe:
            raise EdgeclsError("The frames on stdin have ended.")

    def _note(self, seen: Sighting, frame: Frame, due: float) -> None:
        if seen.result.error and not self._damage and self.problem:
            say(f"{seen.input}: {seen.result.error}")
        self._damage = seen.result.error
        if self._damage:
            return
        between_frames = 1 / self.service.fps if self.service.fps else 0
        fresh_until = max(due, monotonic()) + between_frames + STALE_SECONDS
        self._latest, self._failure = _Latest(seen.result, frame, fresh_until), None
        changed, self._label = seen.label != self._label, seen.label
        self._send(replace(seen, frame=frame, changed=changed))
