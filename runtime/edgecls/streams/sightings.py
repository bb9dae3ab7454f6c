"""Labelling a stream."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from edgecls.errors import OptionError
from edgecls.model import Model
from edgecls.streams.frame import Frame
from edgecls.streams.sources import open_stream
from edgecls.streams.stream import Stream
from edgecls.tasks.results import Prediction, Reconstruction, Result, Unreadable

MOST_SMOOTHED = 1000


@dataclass(frozen=True)
class Sighting:
    frame: Frame
    result: Result  # the mean of recent frames, if they are smoothed
    label: str | None  # None under `min_score`, or for an unreadable frame
    changed: bool  # since the last readable frame. The first counts as a change.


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
    recent: deque[Prediction | Reconstruction] = deque(maxlen=smooth)
    last: object = object()
    with opened as stream:
        for frame in thinned(stream, fps):
            result = model.predict_or_report(frame.picture)
            if isinstance(result, Unreadable):
                yield Sighting(frame, result, None, False)
                continue
            recent.append(result)
            result = _mean(recent) if smooth > 1 else result
            label = result.label if result.score >= min_score or not model.labels else None
            yield Sighting(frame, result, label, label != last)
            last = label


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


def _mean(results: Sequence[Prediction | Reconstruction]) -> Prediction | Reconstruction:
    newest = results[-1]
    if isinstance(newest, Reconstruction):
        return replace(newest, score=sum(each.score for each in results) / len(results))
    scores = np.mean([each.probabilities for each in results if isinstance(each, Prediction)], 0)
    best = int(scores.argmax())
    return Prediction(newest.labels[best], scores.item(best), newest.labels, scores)
