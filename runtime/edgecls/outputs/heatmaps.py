"""Keeping pictures of where the anomalies are."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgecls.datasets.collection import Collection
from edgecls.outputs import Send, Setting
from edgecls.preprocessing.decode import encode
from edgecls.streams.sighting import Sighting

_SECONDS_APART = 1.0  # of a live source, whose next frame is all but the same


@contextmanager
def open_heatmaps(setting: Setting) -> Iterator[Send]:
    collection = Collection(Path(str(setting.options.heatmaps)), setting.options.save_limit)
    folders: dict[str, Path] = {}  # of the first photo with each name
    due: dict[str | None, float] = {}

    def send(seen: Sighting) -> None:
        task, result = setting.scene().region(seen.region).model.task, seen.own or seen.result
        if "heatmaps" not in task.options or (seen.numbered and not task.reason_to_save(result, 0)):
            return
        if seen.frame and seen.frame.live:
            if seen.frame.arrived < due.get(seen.region, -math.inf):
                return
            due[seen.region] = seen.frame.arrived + _SECONDS_APART
        path = Path(seen.input)
        stem = path.stem + (f"-{seen.origin['frame']}" if seen.numbered else "")
        if not seen.frame and folders.setdefault(stem, path.parent) != path.parent:
            stem = f"{path.parent.name}-{stem}"
        picture = result.heat_map(seen.frame.picture if seen.frame else path)
        collection.add(encode(picture, "PNG"), None, stem=stem, under=seen.region)

    yield send
