"""Sample photos and their answers: recorded here, then checked and timed on the board.

Preprocessing and the network are checked apart. Processors round a little differently in each, and
together that can turn a close call which is nobody's fault.
"""

import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgecls.display.numbers import milliseconds
from edgecls.errors import EdgeclsError
from edgecls.latency.photos import camera_frame
from edgecls.latency.timing import time_model
from edgecls.model import Model, Stage
from edgecls.preprocessing.resize import preprocess
from edgecls.scene import Scene
from edgecls.scenefile import load_scene
from edgecls.system.machine import cpu_name

_LEVELS = 2.0  # by which the pixels may differ, on average
_SCORE = 0.15


def record_samples(scene: Scene, photos: Sequence[bytes]) -> dict[str, bytes]:
    """The files for a release's `samples` folder."""
    photos = [
        camera_frame(0, scene.size),
        *(photos or (camera_frame(n, scene.size) for n in (1, 2, 3))),
    ]
    arrays: dict[str, Any] = {}
    for prefix, (_, (spec, infer)) in _networks(scene).items():
        pixels = arrays[f"{prefix}pixels"] = [preprocess(photo, spec) for photo in photos]
        outputs = [infer(each) for each in pixels]
        arrays |= {prefix + name: [each[name] for each in outputs] for name in outputs[0]}
    for photo in photos:
        scene.models_for(photo)  # a crop that misses it is an error here, not on the board
    expected = io.BytesIO()
    np.savez(expected, **arrays)
    return {"expected.npz": expected.getvalue()} | {f"{n}.jpg": p for n, p in enumerate(photos)}


def check_samples(release: Path) -> str:
    job = json.loads((release / "job.json").read_bytes())
    scene = load_scene(release / job["file"], **job["loading"])
    with np.load(release / "samples/expected.npz") as stored:
        expected = dict(stored)
    photos = [(release / f"samples/{n}.jpg").read_bytes() for n in range(len(expected["pixels"]))]
    for prefix, (model, (spec, infer)) in _networks(scene).items():
        for number, photo in enumerate(photos):
            pixels = expected[f"{prefix}pixels"][number]
            outputs = {name: expected[prefix + name][number] for name in model.manifest.outputs}
            levels = np.abs(preprocess(photo, spec) - pixels.astype(int)).mean()
            gap = model.task.difference(outputs, infer(pixels))
            if not (levels <= _LEVELS and gap <= _SCORE):
                raise EdgeclsError(
                    f"Sample {number} gets a different prediction on the board: its pixels differ "
                    "by "
                    f"{levels:.1f} levels, and its scores by {gap:.2f}."
                )
    timing = time_model(scene, photos, seconds=1)
    stages = ", ".join(f"{stage} {milliseconds(ms)}" for stage, ms in timing.stages_ms.items())
    slowed = f" THROTTLED: {', '.join(timing.throttled)}." if timing.throttled else ""
    return (
        f"{len(photos)} sample images get the expected predictions on {cpu_name()}.\n"
        f"Photo to label: {milliseconds(timing.total_ms['mean'])} ms ({stages}), "
        f"{timing.per_second:.0f} a second, {timing.peak_rss_mb:.0f} MB.{slowed}"
    )


def _networks(scene: Scene) -> dict[str, tuple[Model, Stage]]:
    """Each once, by what the names of its arrays start with."""
    models = {id(region.model.file): region.model for region in scene.regions}.values()
    return {
        f"{number or ''}{prefix}": (model, stage)
        for number, model in enumerate(models)
        for prefix, stage in zip(("", "quick_"), reversed(model.stages), strict=False)
    }


if __name__ == "__main__":
    try:
        print(check_samples(Path(sys.argv[1])))
    except EdgeclsError as error:
        sys.exit(str(error))
