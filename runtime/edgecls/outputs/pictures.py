"""Keeping pictures: those that deserve a look, and heat maps."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edgecls.datasets.collection import Collection
from edgecls.display.montage import heat_map
from edgecls.outputs import Send, Setting
from edgecls.preprocessing.decode import encode
from edgecls.scene import cut_out
from edgecls.streams.sighting import Sighting

_SECONDS_BETWEEN_SAVES = 1.0  # of a live source, whose next frame is all but the same


@contextmanager
def open_save(setting: Setting) -> Iterator[Send]:
    collection = Collection(Path(str(setting.options.save)), setting.options.save_limit)
    is_due = _pacer()

    def send(seen: Sighting) -> None:
        if not ((result := seen.unheld or seen.result).is_worth_saving and is_due(seen)):
            return
        picture = seen.frame.picture if seen.frame else Path(seen.input).read_bytes()
        if crop := setting.scene().region(seen.region).crop:
            picture = cut_out(picture, seen.region, crop)
        if seen.frame or not (isinstance(picture, bytes) and collection.holds(picture)):
            suffix = ("" if seen.frame else Path(seen.input).suffix) or ".png"
            collection.add(picture, result.guess, suffix, under=seen.region)

    yield send


@contextmanager
def open_heatmaps(setting: Setting) -> Iterator[Send]:
    collection = Collection(Path(str(setting.options.heatmaps)), setting.options.save_limit)
    is_due = _pacer()

    def send(seen: Sighting) -> None:
        if "heatmaps" not in setting.scene().region(seen.region).model.task.options:
            return
        result = seen.unheld or seen.result
        if seen.numbered and not (result.is_worth_saving and is_due(seen)):
            return
        stem = Path(seen.input).stem + (f"-{seen.origin['frame']}" if seen.numbered else "")
        picture = heat_map(result.original, result.heat())
        collection.add(encode(picture, "PNG"), None, stem=stem, under=seen.region)

    yield send


def _pacer() -> Callable[[Sighting], bool]:
    last: dict[str | None, float] = {}

    def is_due(seen: Sighting) -> bool:
        if seen.frame and seen.frame.live:
            if seen.frame.arrived < last.get(seen.region, -math.inf) + _SECONDS_BETWEEN_SAVES:
                return False
            last[seen.region] = seen.frame.arrived
        return True

    return is_due
