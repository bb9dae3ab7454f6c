"""A model's load time and peak memory. `bench` runs this as a process of its own."""

import json
import os
import re
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

from edgecls.errors import UnknownNormalizationError, UnknownSizeError
from edgecls.scene import Scene
from edgecls.scenefile import load_scene, require_regions
from edgecls.system.terminal import say

_USUAL_SIDE = 224


def load_to_time(path: str | os.PathLike[str], threads: int | None, engine: str | None) -> Scene:
    """Where only the time counts, any normalisation will do for a file that does not state one."""
    guesses: dict[str, Any] = {}
    while True:
        try:
            return require_regions(load_scene(path, threads, engine, **guesses))
        except UnknownSizeError:
            say(f"{path} takes images of any size. It is timed at {_USUAL_SIDE} px.")
            guesses["size"] = _USUAL_SIDE
        except UnknownNormalizationError:
            guesses["normalize"] = "none"


def peak_rss_mb() -> float | None:
    if sys.platform == "linux":
        # `getrusage` would report the peak of the process that started this one.
        status = Path("/proc/self/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) / 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return None


if __name__ == "__main__":
    path, engine, threads = sys.argv[1:]
    start = perf_counter()
    model = load_to_time(path, int(threads), engine or None)
    load_ms = 1000 * (perf_counter() - start)
    model.predict(sys.stdin.buffer.read())
    print(json.dumps({"load_ms": load_ms, "peak_rss_mb": peak_rss_mb()}))
