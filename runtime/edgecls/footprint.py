"""A model's load time and peak memory. `bench` runs this as a process of its own."""

import json
import re
import sys
from pathlib import Path
from time import perf_counter

from edgecls.model import load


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
    model = load(path, int(threads), engine)
    load_ms = 1000 * (perf_counter() - start)
    model.predict(sys.stdin.buffer.read())
    print(json.dumps({"load_ms": load_ms, "peak_rss_mb": peak_rss_mb()}))
