"""`--save`: keeping a small and varied set of the pictures that are worth labelling."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from edgecls.arrays import Pixels
from edgecls.datasets.collection import Collection, time_stamp
from edgecls.datasets.quality.variety import REMEMBERED, Variety
from edgecls.errors import PictureError
from edgecls.outputs import Send, Setting
from edgecls.outputs.pace import Pace
from edgecls.preprocessing.spec import InputSpec
from edgecls.scene import cut_out
from edgecls.streams.sighting import Sighting

# In so many seconds, a camera may fill this share of the room that is left. So that lasts for
# months, and a busy morning leaves room for the night.
_SHARES = {3600: 1 / 240, 86_400: 1 / 60}
_ALWAYS_ALLOWED = 10  # frames, in each of those times


@contextmanager
def open_save(setting: Setting) -> Iterator[Send]:
    yield _Saver(setting)


class _Saver:
    def __init__(self, setting: Setting) -> None:
        self._scene, options = setting.scene, setting.options
        self._collection = Collection(Path(str(options.save)), options.save_limit, of_guesses=True)
        self._varieties: dict[tuple[str | None, str, InputSpec], Variety] = {}
        # By region: the last frame that showed its label.
        self._settled: dict[str | None, Sighting] = {}
        self._pace = Pace()

    def __call__(self, seen: Sighting) -> None:
        model, result = self._scene().region(seen.region).model, seen.own or seen.result
        if result.guess is None:
            self._settled.pop(seen.region, None)
            return
        reason = model.task.reason_to_save(result, model.min_score)
        if model.task.scores_classes and seen.numbered and result.label == seen.label is not None:
            before, self._settled[seen.region] = self._settled.get(seen.region), seen
            if before and before.label != seen.label and before.input == seen.input:
                self._keep(before, "before")
                self._keep(seen, reason or "after")
                return
        if reason and self._pace.admits(seen):
            self._keep(seen, reason)

    def _keep(self, seen: Sighting, reason: str) -> None:
        if seen.is_live and not self._has_allowance():
            return
        name, guess = Path(seen.input), (seen.own or seen.result).guess
        picture = seen.frame.picture if seen.frame else name.read_bytes()
        if crop := self._scene().region(seen.region).crop:
            picture = cut_out(picture, seen.region, crop)
        if self._is_new(picture, seen.region, guess):
            stem = f"{time_stamp()}-{reason}" if seen.frame else name.stem
            suffix = "" if seen.frame or crop else name.suffix
            self._collection.add(picture, guess, suffix, stem, under=seen.region)

    def _has_allowance(self) -> bool:
        room, now = self._collection.room, time.time()
        recent = {share: self._collection.sizes_since(now - s) for s, share in _SHARES.items()}
        return room > 0 and all(
            len(sizes) < _ALWAYS_ALLOWED or sum(sizes) < share * room
            for share, sizes in recent.items()
        )

    def _is_new(self, picture: bytes | Pixels, name: str | None, guess: str) -> bool:
        """Pictures are compared in the part that the model sees, with those of the same guess."""
        region = self._scene().region(name)
        view = region.model.manifest.input
        view = replace(view, crop=None) if region.crop else view
        if not (variety := self._varieties.get((name, guess, view))):
            variety = self._varieties[name, guess, view] = Variety()
            for path in self._collection.files_of(guess, name)[-REMEMBERED:]:
                with suppress(PictureError):
                    variety.admits(path, view)
        is_copy = isinstance(picture, bytes) and self._collection.holds(picture)
        return not is_copy and variety.admits(picture, view)
