"""Timing a model from photo to label."""

import io
import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

from edgecls.datasets.folders import expand_folders
from edgecls.engines import installed_engines
from edgecls.errors import EdgeclsError, OptionError
from edgecls.model import Model, load
from edgecls.pictures import decode
from edgecls.preprocessing import resize
from edgecls.variants import find_variants

MAX_PICTURES = 200
STAGES = ("decode", "resize", "infer")
_WARM_UP = 3


@dataclass(frozen=True)
class Timing:
    model: str
    engine: str
    threads: int
    load_ms: float
    peak_rss_mb: float | None
    stages_ms: dict[str, float]
    total_ms: dict[str, float]


def bench(
    model: str | os.PathLike[str],
    pictures: Sequence[str | os.PathLike[str]] = (),
    threads: int = 1,
    engine: str | None = None,
    seconds: float = 1.0,
) -> list[Timing]:
    """Time a model file, or every variant in an export folder on every engine, fastest first.

    Pictures are read into memory beforehand. With none, a synthetic camera frame is used.
    """
    path = Path(model)
    contenders = [(path, engine)]
    if path.is_dir():
        contenders = [
            (variant, each.name)
            for variant in find_variants(path)
            for each in installed_engines(variant.suffix[1:])
            if engine in (None, each.name)
        ] or contenders
    if seconds <= 0:
        raise OptionError(f"The duration must be above 0 seconds, not {seconds}.")
    models = [load(file, threads, name) for file, name in contenders]
    files = expand_folders(pictures)
    chosen = files[:: -(-len(files) // MAX_PICTURES) or 1]
    for picture in chosen:
        decode(picture, models[0].manifest.input)  # a bad one is refused by its name
    photos = [Path(picture).read_bytes() for picture in chosen] or [camera_frame()]
    timings = [_time(each, photos, seconds) for each in models]
    return sorted(timings, key=lambda timing: timing.total_ms["mean"])


def camera_frame() -> bytes:
    """A 640×480 JPEG with about as much detail, and so decoding work, as a real one."""
    random = np.random.default_rng(0)
    shapes = Image.fromarray(random.integers(40, 216, (12, 16, 3), np.uint8)).resize((640, 480))
    frame = np.asarray(shapes) + random.normal(0, 4, (480, 640, 1))
    encoded = io.BytesIO()
    Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def median_ms(work: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    deadline = perf_counter() + seconds
    while (start := perf_counter()) < deadline or len(times) <= _WARM_UP:
        work()
        times.append(perf_counter() - start)
    return 1000 * float(np.median(times[_WARM_UP:]))


def _time(model: Model, photos: Sequence[bytes], seconds: float) -> Timing:
    spec = model.manifest.input
    for photo in islice(cycle(photos), _WARM_UP):
        model.predict(photo)
    laps: list[tuple[float, ...]] = []
    deadline = perf_counter() + seconds
    while perf_counter() < deadline:  # whole passes, so that each photo counts equally
        for photo in photos:
            start = perf_counter()
            decoded = decode(photo, spec)
            after_decode = perf_counter()
            pixels = resize(decoded, spec)
            after_resize = perf_counter()
            model.infer(pixels).argmax()
            laps.append((start, after_decode, after_resize, perf_counter()))
    stages = 1000 * np.diff(laps)
    totals = stages.sum(axis=1)
    percentiles = {f"p{rank}": float(np.percentile(totals, rank)) for rank in (50, 90, 99)}
    return Timing(
        str(model.path),
        model.engine,
        model.threads,
        **_footprint(model, max(photos, key=len)),
        stages_ms=dict(zip(STAGES, stages.mean(axis=0).tolist(), strict=True)),
        total_ms={"mean": float(totals.mean()), **percentiles},
    )


def _footprint(model: Model, photo: bytes) -> dict[str, float]:
    arguments = [str(model.path), model.engine, str(model.threads)]
    command = [sys.executable, "-P", "-m", "edgecls.footprint", *arguments]
    probe = subprocess.run(command, input=photo, capture_output=True, check=False)
    if probe.returncode:
        raise EdgeclsError(f"Measuring the memory of {model.path} failed: {probe.stderr!r}")
    return json.loads(probe.stdout)
