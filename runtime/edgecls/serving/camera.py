"""The service's own camera, and the state of what it sees."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from time import monotonic, time
from typing import Any

from edgecls.errors import EdgeclsError, PictureError
from edgecls.outputs import Setting, open_outputs
from edgecls.preprocessing.spec import InputSpec, least_size
from edgecls.scene import Scene
from edgecls.serving.current import CurrentModel
from edgecls.serving.page import previews
from edgecls.serving.service import Service
from edgecls.streams import Frame, Sighting, Stream, open_stream
from edgecls.streams.names import stream_kind
from edgecls.streams.sources import PHOTO
from edgecls.streams.watcher import TICK_SECONDS, Watcher
from edgecls.system.passwords import without_secrets
from edgecls.system.terminal import say

_RETRY_SECONDS = 5
_RECENT_CHANGES = 30

Count = Callable[[str | None, str | None, str | None], None]  # takes a region, label and reason


class Camera:
    def __init__(self, source: str, current: CurrentModel, service: Service) -> None:
        self.source, self.current = source, current
        self.last_step = monotonic()  # which stands still if the camera's thread hangs
        self.output_problems: dict[str, str] = {}
        self._watcher = watcher = Watcher(current.loaded.scene, **service.watching)
        self._stream: Stream | None = None
        self._failure: str | None = None  # why the stream ended
        self._said: str | None = None  # the damage that was last logged
        self._changes: deque[dict[str, Any]] = deque(maxlen=_RECENT_CHANGES)
        self._outputs = ExitStack()
        self._setting = Setting(service, lambda: watcher.scene, True, self.output_problems, [])
        self._send = self._outputs.enter_context(open_outputs(self._setting, lenient=True))
        current.check = self._check
        self._pipe = open_stream(source) if source == "-" else None  # which cannot be opened again

    @property
    def problem(self) -> str | None:
        """Why there is no fresh label, if there is none."""
        watcher = self._watcher
        if failure := self._failure or (self._stream and self._stream.problem):
            return failure
        if not watcher.frame:
            return watcher.damage or "No frame has come yet."
        if watcher.is_overdue(self._stream):
            return watcher.damage or f"No frame has come for {self.age_seconds:.0f} seconds."
        return None

    @property
    def age_seconds(self) -> float:
        return self._watcher.age_seconds

    def run(self, stop: threading.Event, count: Count) -> None:
        """A camera that is missing at boot may yet be plugged in. A video is played in a loop."""
        while not stop.is_set():
            try:
                self._watch(stop, count)
            except Exception as error:  # whatever it is, the camera must be tried again
                known = isinstance(error, EdgeclsError)
                # Another library's message might quote the address.
                failure = str(error) if known else f"Reading the camera raised {type(error)}."
                if failure != self._failure:
                    say(str(failure))
                self._failure = failure
                self._report(self._watcher.lose(without_secrets(self.source)), count)
                stop.wait(_RETRY_SECONDS)

    def close(self) -> None:
        try:
            self._outputs.close()
        except EdgeclsError as error:
            say(str(error))

    def snapshot(self) -> dict[str, Any]:
        scene, states, frame = self._watcher.scene, self._watcher.states, self._watcher.frame
        if (problem := self.problem) or not frame:
            return {"error": problem}
        try:
            results = {name: state.result for name, state in states.items()}
            shown = previews.of_frame(scene, results, frame.picture)
        except PictureError as error:
            return {"error": str(error)}
        return shown | {
            "frame": frame.index,
            "age_seconds": round(self.age_seconds, 3),
            "changes": list(self._changes),
            "warnings": list(self.output_problems.values()),
        }

    def _watch(self, stop: threading.Event, count: Count) -> None:
        self._take_new_scene()
        self.last_step, spec = monotonic(), _wanted(self._watcher.scene)
        with nullcontext(self._pipe) if self._pipe else open_stream(self.source, spec) as stream:
            self._stream = stream
            for sightings in self._watcher.follow(stream, self._frames(stream, spec, stop), True):
                self._report(sightings, count)
        if self._pipe and not stop.is_set():
            raise EdgeclsError("The frames on stdin have ended.")

    def _frames(
        self, stream: Stream, spec: InputSpec, stop: threading.Event
    ) -> Iterator[Frame | None]:
        """A new model takes over between two of them."""
        for frame in _as_if_live(stream, stop):
            self.last_step = monotonic()
            if stop.is_set():
                return
            if self._take_new_scene() and self._must_reopen(self._watcher.scene, spec):
                return
            if frame:
                self._failure = None
            yield frame

    def _take_new_scene(self) -> bool:
        if is_new := (scene := self.current.loaded.scene) is not self._watcher.scene:
            self._watcher.use(scene)
            for tell in self._setting.on_new_scene:
                tell()
        return is_new

    def _must_reopen(self, scene: Scene, asked: InputSpec) -> bool:
        return _wanted(scene) != asked and stream_kind(self.source) in ("picamera", "usb")

    def _check(self, scene: Scene) -> None:
        """A crop that misses the picture would take every region down."""
        frame, asked = self._watcher.frame, _wanted(self._watcher.scene)
        if frame and not scene.lone and not self._must_reopen(scene, asked):
            scene.models_for(frame.picture)

    def _report(self, sightings: list[Sighting], count: Count) -> None:
        for seen in sightings:
            if seen.result.error:
                if seen.result.error != self._said and self.problem:
                    self._said = seen.result.error
                    say(f"{seen.input}: {seen.result.error}")
                continue
            self._said = None
            if seen.changed:
                change = {"region": seen.region, "label": seen.label, "reason": seen.result.reason}
                self._changes.appendleft(change | {"time": round(time(), 3)})
            if not seen.repeated:
                count(seen.region, seen.label, seen.result.reason)
            self._send(seen)


def _wanted(scene: Scene) -> InputSpec:
    """A lone model may need less than the page does."""
    width, height = map(math.ceil, least_size(scene.camera_spec))
    return InputSpec(max(height, PHOTO.height // 2), max(width, PHOTO.width // 2), 3)


def _as_if_live(stream: Stream, stop: threading.Event) -> Iterator[Frame | None]:
    """A recording's frames are read ahead, and each is held back until its time."""
    started = monotonic()
    for frame in stream.frames(TICK_SECONDS):
        if frame and not frame.live:
            while (early := started + (frame.seconds or 0) - monotonic()) > TICK_SECONDS:
                stop.wait(TICK_SECONDS)
                yield None
            stop.wait(early)
            frame = replace(frame, live=True, arrived=monotonic())
        yield frame
