"""Filing pictures by label, in the layout that `edgecls train` reads."""

import re
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np

from edgecls.arrays import Pixels
from edgecls.preprocessing.decode import encode
from edgecls.preprocessing.formats import jpeg
from edgecls.system.files import unused_path, write_file
from edgecls.system.terminal import say


class Collection:
    """It stops when `folder` holds `limit_mb`, and never removes or replaces a file."""

    def __init__(self, folder: Path, limit_mb: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.limit_mb, self.full = folder, limit_mb, False
        self._by_size: dict[int, list[Path]] = defaultdict(list)
        for path in filter(Path.is_file, folder.rglob("*")):
            self._by_size[path.stat().st_size].append(path)
        self._used = sum(size * len(paths) for size, paths in self._by_size.items())

    def holds(self, content: bytes) -> bool:
        """Whether a file with exactly these bytes is here."""
        same_size = self._by_size.get(len(content), ())
        return any(path.is_file() and path.read_bytes() == content for path in same_size)

    def add(
        self,
        picture: bytes | Pixels,
        label: str | None,
        suffix: str = ".png",
        stem: str = "",
        under: str | None = None,
    ) -> Path | None:
        """As UNDER/LABEL/STEM, or by the time. `suffix` is for bytes that are not a JPEG."""
        if self.full:
            return None
        content = encode(picture, "JPEG") if isinstance(picture, np.ndarray) else picture
        suffix = ".jpg" if content.startswith(jpeg.START) else suffix
        home = self.folder.joinpath(*(folder_name(name) for name in (under, label) if name))
        path = unused_path(home, stem or datetime.now().strftime("%Y%m%d-%H%M%S-%f"), suffix)
        try:
            if self._used + len(content) > self.limit_mb * 1e6:
                raise OSError(0, f"it has reached its limit of {self.limit_mb:g} MB")
            home.mkdir(parents=True, exist_ok=True)
            write_file(path, content)
        except OSError as error:  # a full card must not stop the labelling
            self.full = True
            say(f"No more is saved in {self.folder}: {error.strerror}.")
            return None
        self._used += len(content)
        self._by_size[len(content)].append(path)
        return path


def folder_name(label: str) -> str:
    """The label itself, unless it would lead elsewhere, be hidden, or be too long."""
    name = re.sub(r"[/\\:\x00-\x1f]|^\.", "_", label.strip()) or "_"
    return name.encode(errors="replace")[:200].decode(errors="ignore")
