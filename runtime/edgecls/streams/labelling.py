"""Labelling a stream."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

from edgecls.errors import OptionError
from edgecls.model import Model
from edgecls.preprocessing.unreadable import Unreadable, or_unreadable
from edgecls.streams.frame import Frame
from edgecls.streams.sighting import Sighting
from edgecls.streams.sources import open_stream
from edgecls.streams.stream import Stream
from edgecls.tasks import Result

MOST_SMOOTHED = 1000


def watch(
    model: Model,
    source: Stream | str | os.PathLike[str],
    fps: float | None = None,
    smooth: int = 1,
    min_score: float = 0.0,
) -> Iterator[Sighting]:
    """Label up to `fps` frames a second, each by the mean scores of the last `smooth` frames."""
    if not 1 <= smooth <= MOST_SMOOTHED or (fps is not None and not fps > 0):
        raise OptionError(f"--smooth must be from 1 to {MOST_SMOOTHED}, and --fps above 0.")
    opened = (
        nullcontext(source)
        if isinstance(source, Stream)
        else open_stream(source, model.manifest.input)
    )
    model, last = model.with_min_score(min_score), object()
    recent: deque[Result] = deque(maxlen=smooth)
    with opened as stream:
        for frame in thinned(stream, fps):
            result = or_unreadable(model.predict, frame.picture)
            if isinstance(result, Unreadable):
                yield Sighting(stream.name, result, frame, changed=False, numbered=True)
                continue
            if smooth > 1:
                recent.append(result)
                result = model.task.smoothed(recent, min_score)
            yield Sighting(stream.name, result, frame, result.label != last, numbered=True)
            last = result.label


def thinned(frames: Iterable[Frame], fps: float | None, only_live: bool = False) -> Iterator[Frame]:
    """By a recording's own clock, or by the wall's for a live source."""
    due, was_live = 0.0, None
    for frame in frames:
        now = frame.arrived if frame.live else frame.seconds or 0.0
        if not fps or (only_live and not frame.live):
            yield frame
        elif now >= due - 1e-6 or frame.live != was_live:
            late = frame.live != was_live or now > due + 1 / fps
            due, was_live = (now if late else due) + 1 / fps, frame.live
            yield frame
