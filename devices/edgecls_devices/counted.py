"""The program that runs on an emulated board for `bench`. `emulation.counting` starts it."""

import gc
import json
import os
import sys
from pathlib import Path

from edgecls.errors import EdgeclsError
from edgecls.latency.footprint import load_to_time
from edgecls.latency.timing import contenders, lap
from edgecls.preprocessing.resize import preprocess


def main() -> None:
    job = json.loads(sys.stdin.buffer.readline())
    photos = [sys.stdin.buffer.read(size) for size in job["sizes"]]
    gc.disable()
    counted = []
    pairs = [pair for name in job["models"] for pair in contenders(Path(name), job["engine"])]
    for path, engine in pairs:
        scene = load_to_time(path, 1, engine)
        for photo in photos:  # first calls import and allocate, some only for one kind of file
            for model in scene.models_for(photo).values():
                for stage in model.stages:
                    preprocess(photo, stage.input)
        lap(scene, photos[0], clock=float, worst=True)
        # Each call of this clock makes QEMU print its count.
        marks = [len(lap(scene, photo, clock=os.getppid)) for photo in photos]
        if scene.has_two_stages:
            marks.append(len(lap(scene, max(photos, key=len), clock=os.getppid, worst=True)))
        counted.append((str(path), scene.engine, len(scene.regions), marks))
    print(json.dumps({"counted": counted, "compiled": _compiled_since(job["started"])}))


def _compiled_since(started: float) -> bool:
    caches = (getattr(module, "__cached__", None) for module in list(sys.modules.values()))
    files = (Path(cache) for cache in caches if cache)
    return any(file.exists() and file.stat().st_mtime >= started for file in files)


if __name__ == "__main__":
    try:
        main()
    except EdgeclsError as error:
        sys.exit(str(error))
