"""Timing one model at a time."""

import json
import os
import subprocess
import sys
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path
from time import perf_counter

import numpy as np

from edgecls.engines import ENGINES
from edgecls.errors import EdgeclsError, OptionError
from edgecls.latency.footprint import load_to_time
from edgecls.latency.photos import frame_size, mean_work, read_photos
from edgecls.model import Model, Stage
from edgecls.modelfile.variants import runnable_variants
from edgecls.preprocessing.decode import Source, decode, decode_again
from edgecls.preprocessing.resize import resize
from edgecls.scene import Scene
from edgecls.system.machine import read_thermals
from edgecls.system.parallel import core_count

MAX_PICTURES = 200
MAX_SECONDS = 3600
STAGES = ("decode", "resize", "infer")
_WARM_UP = 3
_TIMELINE_PARTS = 10


@dataclass(frozen=True)
class Timing:
    model: str
    engine: str
    threads: int
    precision: str
    load_ms: float
    peak_rss_mb: float | None
    stages_ms: dict[str, float]
    total_ms: dict[str, float]
    per_second: float
    # These two are None for a model with one network.
    passed_on: float | None  # the share of the pictures that the quick network left to the main one
    worst_ms: float | None  # for the largest picture, through both
    timeline_ms: list[float]  # the mean in each successive part of the run
    celsius: float | None
    throttled: list[str]  # why the board slowed itself during the run, if it did
    network_work: dict[str, float]
    photo_work: dict[str, float]


def bench(
    model: str | os.PathLike[str],
    pictures: Sequence[str | Path] = (),
    threads: int | None = None,
    engine: str | None = None,
    seconds: float = 1.0,
) -> list[Timing]:
    """Time a model or scene, or an export folder's variants by engine and threads, fastest first.

    Each runs for `seconds`. Pictures are read into memory beforehand.
    """
    if not 0 < seconds <= MAX_SECONDS:
        raise OptionError(f"--duration must be from 0 to {MAX_SECONDS} seconds, not {seconds}.")
    path, photos = Path(model), read_photos(pictures, MAX_PICTURES, frame_size(model))
    compared = [count for count in (1, 2, 4) if count <= core_count()] if path.is_dir() else [1]
    timings = [
        time_model(load_to_time(file, count, engine_name), photos, seconds)
        for file, engine_name in contenders(path, engine)
        for count in ([threads] if threads else compared)
    ]
    return sorted(timings, key=lambda timing: timing.total_ms["mean"])


def contenders(path: Path, engine: str | None) -> Sequence[tuple[Path, str | None]]:
    """Each file and engine that can run here. If none can, loading `path` says why."""
    return (path.is_dir() and runnable_variants(path, engine)) or [(path, engine)]


def lap(
    scene: Scene, photo: bytes, clock: Callable[[], float] = perf_counter, worst: bool = False
) -> list[float]:
    """Take one photo to its labels as `Scene.predict` does or, for the `worst`, by every network.

    Returns the clock at the start, and after each of `STAGES` for each network that ran.
    """
    if model := scene.lone:
        stages = model.stages
        return _through(model, stages, photo, [clock()], clock, worst)
    marks = [clock()]
    decoded, models = scene.decode(photo)
    for model in models.values():
        _through(model, model.stages, decoded, marks, clock, worst)
    return marks


def _through(
    model: Model,
    stages: Sequence[Stage],
    source: Source,
    marks: list[float],
    clock: Callable[[], float],
    worst: bool,
) -> list[float]:
    decoded = None
    for spec, infer in stages:
        decoded = decode(source, spec) if decoded is None else decode_again(decoded, spec)
        marks.append(clock())
        pixels = resize(decoded, spec)
        marks.append(clock())
        outputs = infer(pixels)
        if infer is model.infer or not (model.task.passes_on(outputs) or worst):
            break
        marks.append(clock())
    model.task.answer(outputs, pixels)
    marks.append(clock())
    return marks


def spent(marks: Sequence[float]) -> list[float]:
    """From a lap's marks, what went on each of `STAGES`."""
    steps = [later - earlier for earlier, later in pairwise(marks)]
    return [sum(steps[stage :: len(STAGES)]) for stage in range(len(STAGES))]


def was_passed_on(marks: Sequence[float], regions: int = 1) -> bool:
    return len(marks) > 1 + regions * len(STAGES)


def median_ms(work: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    deadline = perf_counter() + seconds
    while (start := perf_counter()) < deadline or len(times) <= _WARM_UP:
        work()
        times.append(perf_counter() - start)
    return 1000 * float(np.median(times[_WARM_UP:]))


def time_model(scene: Scene, photos: Sequence[bytes], seconds: float) -> Timing:
    largest = max(photos, key=len)
    footprint = _footprint(scene, largest)
    worst_ms = (
        median_ms(partial(lap, scene, largest, worst=True), 0.1) if scene.has_two_stages else None
    )
    for photo in islice(cycle(photos), _WARM_UP):
        lap(scene, photo)
    before = read_thermals()
    seconds_spent, passed = array("d"), list[bool]()
    deadline = perf_counter() + seconds
    while not passed or perf_counter() < deadline:  # whole passes: each photo counts equally
        laps = [lap(scene, photo) for photo in photos]
        passed = [was_passed_on(marks, len(scene.regions)) for marks in laps]
        for marks in laps:
            seconds_spent.extend(spent(marks))
    after = read_thermals()

    stages = 1000 * np.reshape(seconds_spent, (-1, len(STAGES)))
    totals = stages.sum(axis=1)
    passes = totals.reshape(-1, len(photos))
    parts = np.array_split(passes, min(len(passes), _TIMELINE_PARTS))
    percentiles = {f"p{rank}": float(np.percentile(totals, rank)) for rank in (50, 90, 99)}
    network_work, photo_work = (
        mean_work(scene.lone.manifest, photos, passed) if scene.lone else ({}, {})
    )
    return Timing(
        model=str(scene.path),
        engine=scene.engine,
        threads=scene.threads,
        precision="+".join(dict.fromkeys(r.model.manifest.precision for r in scene.regions)),
        load_ms=footprint["load_ms"],
        peak_rss_mb=footprint["peak_rss_mb"],
        stages_ms=dict(zip(STAGES, stages.mean(axis=0).tolist(), strict=True)),
        total_ms={"mean": float(totals.mean()), **percentiles},
        per_second=1000 / float(totals.mean()),
        passed_on=float(np.mean(passed)) if scene.has_two_stages else None,
        worst_ms=worst_ms,
        timeline_ms=[float(part.mean()) for part in parts],
        celsius=after.celsius,
        throttled=after.flags_since(before),
        network_work=network_work,
        photo_work=photo_work,
    )


def _footprint(scene: Scene, photo: bytes) -> dict[str, float]:
    engine = scene.engine if scene.engine in ENGINES else ""  # or each model has its own
    arguments = [str(scene.path), engine, str(scene.threads)]
    command = [sys.executable, "-P", "-m", "edgecls.latency.footprint", *arguments]
    probe = subprocess.run(command, input=photo, capture_output=True, check=False)
    if probe.returncode:
        raise EdgeclsError(f"Measuring the memory of {scene.path} failed: {probe.stderr!r}")
    return json.loads(probe.stdout)
