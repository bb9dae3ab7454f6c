"""Finding the file that a table's cell means."""

import os
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from edgecls.datasets.dataset import folded, split_named_in
from edgecls.datasets.folders import find_pictures

PICTURE_NAME = re.compile(r".+\.(jpe?g|png|webp|hei[cf]|bmp|gif|tiff?|p[gp]m)", re.IGNORECASE)
# Label Studio gives addresses. It puts eight digits before an upload's name, and _ for a space.
_FROM_LABEL_STUDIO = re.compile(r"/data/(?:local-files/\?d=|(?=upload/))(.+)")
_UPLOAD_PREFIX = re.compile(r"^upload/(\d+/)?[0-9a-f]{8}-")


class PictureIndex:
    """A cell may differ in letter case, lack the extension or folders, or be another computer's."""

    def __init__(self, root: Path) -> None:
        self.root, self.paths = root, find_pictures(root)
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._folders = set[str]()
        for path in self.paths:
            *folders, name = map(folded, path.parts[len(root.parts) :])
            self._folders.update(folders)
            stem = folded(path.stem)
            unpadded = stem.lstrip("0") or "0" if stem.isdecimal() else stem  # as Excel leaves it
            for spelling in {name, stem, unpadded}:
                for start in range(len(folders) + 1):
                    self._by_ending[*folders[start:], spelling].append(path)

    def matching(self, cell: str, beside: Path) -> list[Path]:
        """`beside` is the table's own folder."""
        if not (served := _FROM_LABEL_STUDIO.search(cell)):
            return self._matching(cell.replace("\\", "/"), beside)
        name = unquote(served[1])
        original = _UPLOAD_PREFIX.sub("", name)
        return (
            self._matching(name, beside)
            or self._matching(original, beside)
            or self._matching(original.replace("_", " "), beside)
        )

    def _matching(self, cell: str, beside: Path) -> list[Path]:
        if PICTURE_NAME.fullmatch(cell) and os.path.isfile(beside / cell):  # noqa: PTH113
            return [beside / cell]
        parts = tuple(folded(cell).split("/"))
        # If its own folder is here and lacks it, the same name elsewhere is another picture.
        shortest = 2 if len(parts) > 1 and parts[-2] in self._folders else 1
        endings = (parts[start:] for start in range(len(parts) - shortest + 1))
        return next((self._by_ending[each] for each in endings if each in self._by_ending), [])

    def split_of(self, path: Path) -> str | None:
        names = map(split_named_in, path.parts[len(self.root.parts) : -1])
        return next(filter(None, names), None)
