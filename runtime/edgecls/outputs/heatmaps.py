"""Keeping pictures of where the anomalies are."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgecls.datasets.collection import Collection
from edgecls.outputs import Send, Setting
from edgecls.outputs.pace import Pace
from edgecls.preprocessing.decode import encode
from edgecls.streams.sighting import Sighting


@contextmanager
def open_heatmaps(setting: Setting) -> Iterator[Send]:
    collection = Collection(Path(str(setting.options.heatmaps)), setting.options.save_limit)
    folders: dict[str, Path] = {}  # of the first photo with each name
    pace = Pace()

    def send(seen: Sighting) -> None:
        task, result = setting.scene().region(seen.region).model.task, seen.own or seen.result
        if "heatmaps" not in task.options or (seen.numbered and not task.reason_to_save(result, 0)):
            return
        if not pace.admits(seen):
            return
        path = Path(seen.input)
        stem = path.stem + (f"-{seen.origin['frame']}" if seen.numbered else "")
        if not seen.frame and folders.setdefault(stem, path.parent) != path.parent:
            stem = f"{path.parent.name}-{stem}"
        picture = result.heat_map(seen.frame.picture if seen.frame else path)
        collection.add(encode(picture, "PNG"), None, stem=stem, under=seen.region)

    yield send
