"""Filing pictures by label, in the layout that `edgecls train` reads."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from time import monotonic, time

import numpy as np

from edgecls.arrays import Pixels
from edgecls.datasets.sorting import note_guess
from edgecls.preprocessing.decode import encode
from edgecls.preprocessing.formats import jpeg
from edgecls.system.files import unused_path, write_file
from edgecls.system.terminal import say

_SECONDS_BETWEEN_COUNTS = 600


class Collection:
    """It stops when `folder` holds `limit_mb`, and never removes or replaces a file."""

    def __init__(self, folder: Path, limit_mb: float, of_guesses: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.limit_mb, self._of_guesses = folder, limit_mb, of_guesses
        self._full = False
        self._last_complaint: str | None = None
        self._count()

    @property
    def room(self) -> float:
        """In bytes. Somebody may have emptied the folder since it was last counted."""
        if monotonic() > self._counted + _SECONDS_BETWEEN_COUNTS:
            self._count()
        return 0 if self._full else self.limit_mb * 1e6 - self._used

    def sizes_since(self, moment: float) -> list[int]:
        """A board's clock may once have run ahead, so later times do not count."""
        now = time()
        return [size for written, size in self._files.values() if moment <= written <= now]

    def files_of(self, label: str, under: str | None) -> list[Path]:
        """The oldest first."""
        home = self._home(label, under)
        return sorted((p for p in self._files if p.parent == home), key=self._files.__getitem__)

    def holds(self, content: bytes) -> bool:
        """Whether a file with exactly these bytes is here."""
        same_size = self._by_size.get(len(content), ())
        return any(path.is_file() and path.read_bytes() == content for path in same_size)

    def add(
        self,
        picture: bytes | Pixels,
        label: str | None,
        suffix: str = "",
        stem: str = "",
        under: str | None = None,
    ) -> Path | None:
        """As UNDER/LABEL/STEM, or by the time. Without a `suffix`, it is a JPEG or a PNG."""
        if not self.room and self._full:
            return None
        content = encode(picture, "JPEG") if isinstance(picture, np.ndarray) else picture
        suffix = suffix or (".jpg" if content.startswith(jpeg.START) else ".png")
        path = unused_path(self._home(label, under), stem or time_stamp(), suffix)
        try:
            if len(content) + (len(bytes(path)) if self._of_guesses else 0) > self.room:
                raise OSError(0, f"it has reached its limit of {self.limit_mb:g} MB")
            path.parent.mkdir(parents=True, exist_ok=True)
            if self._of_guesses:
                self._used += note_guess(path)
            write_file(path, content)
        except OSError as error:  # a full card must not stop the labelling
            if error.strerror != self._last_complaint:
                say(f"No more is saved in {self.folder}: {error.strerror}.")
            self._full, self._last_complaint = True, error.strerror
            return None
        self._note(path, time(), len(content))
        return path

    def _home(self, label: str | None, under: str | None) -> Path:
        return self.folder.joinpath(*(folder_name(name) for name in (under, label) if name))

    def _count(self) -> None:
        self._files: dict[Path, tuple[float, int]] = {}  # when each was written, and its size
        self._by_size: dict[int, list[Path]] = defaultdict(list)
        self._used, self._full, self._counted = 0, False, monotonic()
        for path in filter(Path.is_file, self.folder.rglob("*")):
            with suppress(FileNotFoundError):  # it has just been fetched
                status = path.stat()
                self._note(path, status.st_mtime, status.st_size)

    def _note(self, path: Path, written: float, size: int) -> None:
        self._files[path] = written, size
        self._by_size[size].append(path)
        self._used += size


def time_stamp() -> str:
    return datetime.now().strftime("%Y%m%d-%H%M%S-%f")


def folder_name(label: str) -> str:
    """The label itself, unless it would lead elsewhere, be hidden, or be too long."""
    name = re.sub(r"[/\\:\x00-\x1f]|^\.", "_", label.strip()) or "_"
    return name.encode(errors="replace")[:200].decode(errors="ignore")
