"""Counting the instructions that an emulated board spends on a picture."""

import json
import re
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from edgecls.errors import EdgeclsError
from edgecls.latency import STAGES, read_photos
from edgecls.latency.photos import frame_size
from edgecls.latency.timing import spent, was_passed_on
from edgecls_devices.emulation.emulator import Emulator

MAX_PICTURES = 40  # emulation is about a hundred times slower than a board


@dataclass(frozen=True)
class Count:
    model: str
    engine: str
    threads: int
    instructions: dict[str, int]  # for each picture: by stage, and "total"
    passed_on: float | None = None  # as in a `Timing`
    worst_instructions: int | None = None


def count_instructions(
    emulator: Emulator,
    models: Sequence[Path],
    pictures: Sequence[str | Path] = (),
    engine: str | None = None,
) -> list[Count]:
    """Count for each model file, and for each variant in a folder that the board can run."""
    # The photos go in as bytes, since the synthetic frame would differ by JPEG encoder.
    photos = read_photos(pictures, MAX_PICTURES, frame_size(*models))
    job = {
        "models": [*map(str, models)],
        "engine": engine,
        "sizes": [len(photo) for photo in photos],
    }
    for _ in range(2):  # a run that compiled bytecode has another heap, and counts a little off
        request = (
            json.dumps(job | {"started": int(time.time())}).encode() + b"\n" + b"".join(photos)
        )
        printed, marks = run_marked(emulator, ["-m", "edgecls_devices.counted"], request)
        if not (answer := json.loads(printed))["compiled"]:
            break
    counts, remaining = [], iter(marks)
    for path, engine_name, regions, lengths in answer["counted"]:
        laps = [[*islice(remaining, length)] for length in lengths]
        worst = laps.pop() if len(laps) > len(photos) else None
        stages = np.mean([*map(spent, laps)], axis=0).round().astype(int).tolist()
        instructions = {**dict(zip(STAGES, stages, strict=True)), "total": sum(stages)}
        count = Count(path, engine_name, 1, instructions)
        if worst:
            passed_on = float(np.mean([was_passed_on(marks, regions) for marks in laps]))
            count = replace(count, passed_on=passed_on, worst_instructions=worst[-1] - worst[0])
        counts.append(count)
    return counts


def run_marked(
    emulator: Emulator, arguments: list[str], stdin: bytes = b""
) -> tuple[str, list[int]]:
    """Run Python. Returns its output, and the instructions executed up to each `os.getppid()`."""
    command = emulator.python(*arguments, plugin=emulator.counter_plugin())
    result = subprocess.run(
        command, input=stdin, env=emulator.environment, capture_output=True, check=False
    )
    log = result.stderr.decode(errors="replace")
    if result.returncode:
        last_line = log.strip().rpartition("\n")[2]
        raise EdgeclsError(f"On the emulated {emulator.profile.name}: {last_line}")
    return result.stdout.decode(), [int(n) for n in re.findall(r"^executed (\d+)$", log, re.M)]
