"""From a stream's frames to each region's state."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from time import monotonic
from typing import TypeVar

from edgecls.errors import OptionError
from edgecls.model import Model
from edgecls.preprocessing.unreadable import Unreadable, or_unreadable
from edgecls.scene import Answers, Region, Scene
from edgecls.streams.frame import Frame
from edgecls.streams.limits import check_ranges
from edgecls.streams.sighting import HOLD_SECONDS, UNAVAILABLE, Sighting
from edgecls.streams.sources import open_stream
from edgecls.streams.states import State
from edgecls.streams.stillness import unless_still
from edgecls.streams.stream import Stream

STALE_SECONDS = 5  # after the next frame was due
TICK_SECONDS = 0.25  # how often a silent camera is noticed
_RECONNECTING_SECONDS = 2  # a connection that is back by then was not worth reporting
_BUSY_SECONDS, _IDLE_SECONDS = 0.18, 2.0  # between looks, while a change is held and while none is
_MOST_SKIPPED_BYTES = 32 << 20

MaybeFrame = TypeVar("MaybeFrame", Frame, Frame | None)


def watch(
    model: Model | Scene,
    source: Stream | str | os.PathLike[str] | None = None,
    fps: float | None = None,
    smooth: int | None = None,
    min_score: float | None = None,
    hold: float | None = None,
    always_run: bool | None = None,
) -> Iterator[Sighting]:
    """A sighting for each frame and region. The options are `predict`'s flags, or the scene's."""
    check_ranges(fps=fps, smooth=smooth, min_score=min_score, hold=hold)
    scene = Scene.of(model) if min_score is None else Scene.of(model).with_min_score(min_score)
    flags = {"camera": source, "fps": fps, "smooth": smooth, "hold": hold, "always_run": always_run}
    given = {name: value for name, value in flags.items() if value is not None}
    options = scene.settings(given, unused=scene.options.keys() - flags.keys())
    if not (camera := options.pop("camera", None)):
        raise OptionError("watch needs a source, or a scene that names a camera.")
    watcher = Watcher(scene, **options)
    is_open = isinstance(camera, Stream)
    with nullcontext(camera) if is_open else open_stream(camera, scene.camera_spec) as stream:
        for sightings in watcher.follow(stream):
            yield from sightings


class Watcher:
    """Turns frames into each region's state, which outlasts a stream and a model.

    A change must hold for some seconds, so a live camera needs a look only that often. The frames
    between are kept undecoded, and read only to find out when a change began.
    """

    def __init__(
        self,
        scene: Scene,
        fps: float | None = None,
        smooth: int = 1,
        hold: float | None = None,
        always_run: bool = False,
        steady: bool = False,
    ) -> None:
        """Without a `hold`, a state must last a while in a scene, or if it is to be `steady`."""
        self._fps, self._smooth, self._always_run = fps, smooth, always_run
        self._hold, self._steady = hold, steady or not scene.lone
        self.frame: Frame | None = None  # the newest, unless that is damaged
        self.damage: str | None = None  # of the last frame that was looked at
        self.states: dict[str | None, State] = {}
        self._answered = monotonic()
        self._gaps: deque[float] = deque([0.0] * 3, maxlen=3)
        self._skipped: list[Frame] = []
        self._kept = -math.inf  # the time of the last frame that was looked at or kept
        self._clock, self._was_live = -math.inf, False
        self.use(scene)

    def use(self, scene: Scene) -> None:
        """Go on with other models or regions."""
        self.scene, self._due = scene, -math.inf
        self._live_scene = scene if self._always_run else scene.through(unless_still)
        holds = {region.name: self._hold_of(region) for region in scene.regions}
        self.states = {
            name: State(model, self._smooth, holds[name], self.states.get(name))
            for name, model, *_ in scene.regions
        }
        self._idle = 0 if self._always_run else min([*holds.values(), _IDLE_SECONDS])

    def follow(
        self, stream: Stream, frames: Iterable[Frame | None] | None = None, live: bool = False
    ) -> Iterator[list[Sighting]]:
        """The sightings of each frame, and of the camera going down.

        `frames` replace the stream's own. If it is known to be `live`, its first can be overdue.
        """
        for frame in thinned(frames or stream.frames(TICK_SECONDS), self._fps):
            sightings = self._see(stream.name, frame) if frame else []
            if (live or self._was_live) and (self.damage or not frame) and self.is_overdue(stream):
                sightings += self.lose(stream.name)
            if sightings:
                yield sightings

    @property
    def age_seconds(self) -> float:
        """Since the last frame that was not damaged."""
        return monotonic() - self._answered

    def is_overdue(self, stream: Stream | None) -> bool:
        if stream and stream.problem:
            return self.age_seconds > _RECONNECTING_SECONDS
        usual_gap = max(sorted(self._gaps)[1], 1 / self._fps if self._fps else 0)
        return self.age_seconds > usual_gap + STALE_SECONDS

    def lose(self, name: str) -> list[Sighting]:
        """The camera is down, so no region has a state. That is said once."""
        self._interrupt()
        return [
            Sighting(name, UNAVAILABLE, self.frame, numbered=True, region=region)
            for region, state in self.states.items()
            if state.lose()
        ]

    def _hold_of(self, region: Region) -> float:
        usual = HOLD_SECONDS if self._steady and region.model.task.tells_a_state else 0
        return next(each for each in (region.hold, self._hold, usual) if each is not None)

    def _see(self, name: str, frame: Frame) -> list[Sighting]:
        now = _time_of(frame)
        if now < self._clock or frame.live != self._was_live:
            self._interrupt()
        self._clock, self._was_live = now, frame.live
        changed: set[str | None] = set()
        if looked := not self._skip(frame, now):
            answers = self._answers(frame)
            if isinstance(answers, Unreadable):
                same, self.damage = answers.error == self.damage, answers.error
                return [Sighting(name, answers, frame, changed=False, numbered=True, repeated=same)]
            changed = self._vote(frame, answers)
        self._gaps.append(self.age_seconds)
        self.frame, self.damage, self._answered = frame, None, monotonic()
        return [
            Sighting(
                name,
                state.result,
                frame,
                changed=region in changed,
                numbered=True,
                region=region,
                repeated=not looked,
                own=state.seen if looked else None,
            )
            for region, state in self.states.items()
            if state.result is not UNAVAILABLE
        ]

    def _skip(self, frame: Frame, now: float) -> bool:
        if not frame.live or now >= self._due:
            return False
        if now >= self._kept + _BUSY_SECONDS:
            if frame.size * len(self._skipped) > _MOST_SKIPPED_BYTES:
                return False
            self._skipped.append(frame)
            self._kept = now
        return True

    def _answers(self, frame: Frame) -> Answers | Unreadable:
        scene = self._live_scene if frame.live else self.scene
        return or_unreadable(scene.predict, frame.picture)

    def _vote(self, frame: Frame, answers: Answers) -> set[str | None]:
        """The regions that change."""
        looks, now, states = [(frame, answers)], _time_of(frame), self.states
        while self._skipped and not self._agree(looks[-1][1]):
            earlier = self._skipped.pop()
            if not isinstance(found := self._answers(earlier), Unreadable):
                looks.append((earlier, found))
        self._skipped.clear()
        changed = {
            region
            for each, found in reversed(looks)
            for region, state in states.items()
            if state.vote(found[region], _time_of(each), each.live)
        }
        self._kept, self._due = now, now + self._idle
        if not (self._agree(answers) and all(s.result is s.latest for s in states.values())):
            decisions = (state.decision_due for state in states.values())
            self._due = min(self._due, now + _BUSY_SECONDS, *decisions)
        return changed

    def _agree(self, answers: Answers) -> bool:
        return all(state.agrees(answers[region]) for region, state in self.states.items())

    def _interrupt(self) -> None:
        self._due = -math.inf
        self._skipped.clear()
        for state in self.states.values():
            state.forget()


def thinned(
    frames: Iterable[MaybeFrame], fps: float | None, only_live: bool = False
) -> Iterator[MaybeFrame]:
    due, was_live = 0.0, None
    for frame in frames:
        if frame is None or not fps or (only_live and not frame.live):
            yield frame
        elif (now := _time_of(frame)) >= due - 1e-6 or frame.live != was_live:
            late = frame.live != was_live or now > due + 1 / fps
            due, was_live = (now if late else due) + 1 / fps, frame.live
            yield frame


def _time_of(frame: Frame) -> float:
    """By a recording's own clock, or by the wall's for a live source."""
    return frame.arrived if frame.live else frame.seconds or 0.0
