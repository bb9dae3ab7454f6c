"""Deciding whether one model is slower than another, on a machine that may be noisy.

The two take turns photo by photo, so that a busy spell slows both. Each round gives one ratio of
their times, and the sign test turns the ratios into an interval for their median, which a few
wild rounds cannot move.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from time import perf_counter

from edgecls.latency.footprint import load_to_time
from edgecls.latency.photos import frame_size, read_photos
from edgecls.scene import Scene

_Z = 3.29  # for 99.9%: high, since the interval is looked at again after every batch of rounds
_PICTURES = 8
_PICTURES_FOR_TWO_STAGES = 40  # whose time depends on the share of hard pictures
_FEWEST_BATCHES = 4
_FEWEST_ROUNDS = 20
_BATCH_SECONDS = 0.25


@dataclass(frozen=True)
class Comparison:
    """How much longer `model` takes than `against`, in percent, and the interval for that."""

    model: str
    against: str
    slowdown: float
    low: float
    high: float
    rounds: int
    max_slowdown: float | None

    @property
    def failed(self) -> bool:
        return self.max_slowdown is not None and self.low > self.max_slowdown

    @property
    def decided(self) -> bool:
        return self.max_slowdown is None or not self.low <= self.max_slowdown < self.high


def compare(
    model: str | os.PathLike[str],
    against: str | os.PathLike[str],
    pictures: Sequence[str | Path] = (),
    max_slowdown: float | None = None,
    threads: int | None = None,
    engine: str | None = None,
    patience: float = 20.0,
) -> Comparison:
    """Measure until the interval is clear of `max_slowdown`, or `patience` seconds have passed."""
    staged = any(load_to_time(path, threads, engine).has_two_stages for path in (model, against))
    most = _PICTURES_FOR_TWO_STAGES if staged else _PICTURES
    photos = read_photos(pictures, most, frame_size(model, against))
    ratios: list[float] = []
    deadline = perf_counter() + patience
    for batch in count(1):
        # Loaded afresh, since where a model lands in memory can shift its speed by a few percent.
        new, old = (load_to_time(path, threads, engine) for path in (model, against))
        _ratio(new, old, photos[:1])
        batch_end = perf_counter() + _BATCH_SECONDS
        while perf_counter() < batch_end:
            ratios.append(_ratio(new, old, photos))
        if batch >= _FEWEST_BATCHES and len(ratios) >= _FEWEST_ROUNDS:
            low, middle, high = (100 * (ratio - 1) for ratio in _median_interval(ratios))
            names = str(new.path), str(old.path)
            result = Comparison(*names, middle, low, high, len(ratios), max_slowdown)
            if result.decided or perf_counter() > deadline:
                break
    return result


def _ratio(new: Scene, old: Scene, photos: Sequence[bytes]) -> float:
    spent = {new: 0.0, old: 0.0}
    for order in (new, old), (old, new):  # both ways round, as the second finds the photo cached
        for photo in photos:
            for model in order:
                start = perf_counter()
                model.predict(photo)
                spent[model] += perf_counter() - start
    return spent[new] / spent[old]


def _median_interval(values: Sequence[float]) -> tuple[float, float, float]:
    ordered = sorted(values)
    outside = max(0, math.floor((len(ordered) - _Z * math.sqrt(len(ordered))) / 2) - 1)
    return ordered[outside], ordered[len(ordered) // 2], ordered[-1 - outside]
