"""The record of every action, and the moving of files that it stands for.

An action is on disk before its first file moves, so one that is cut off is finished at the next
start. A move is one rename, and never onto another file.
"""

import errno
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgecls.errors import DataError

Move = Sequence[str]  # from and to, as paths from the folder that holds the classes

_DONE, _FAILED = "done", "failed"


@dataclass(frozen=True)
class Action:
    text: str
    moves: list[Move] = field(default_factory=list)
    # These two have what was and what is: by a picture's new path, and for "classes" or "crop".
    marks: dict[str, Sequence[list[str]]] = field(default_factory=dict)
    settings: dict[str, Sequence[Any]] = field(default_factory=dict)
    outcomes: list[Sequence[float]] = field(default_factory=list)  # of the suggestions in it
    undoes: bool = False  # the last action that still stands


class Journal:
    def __init__(self, path: Path, folder: Path, root: Path) -> None:
        """Paths are from `folder`, and no file outside `root` is touched."""
        self._path, self._folder, self._root = path, folder, root

    def read(self) -> list[Action]:
        """Every action that was carried out, including one that is finished only now."""
        content = self._path.read_bytes() if self._path.exists() else b""
        whole = content[: content.rfind(b"\n") + 1]
        if whole != content:  # a line that was cut off has moved nothing
            os.truncate(self._path, len(whole))
        actions, line = list[Action](), _DONE
        try:
            for line in map(json.loads, whole.splitlines()):
                if line == _FAILED:
                    actions.pop()
                elif line != _DONE:
                    actions.append(Action(**line))
            if line not in (_DONE, _FAILED):
                self._finish(actions[-1])
        except (ValueError, TypeError, IndexError) as error:
            raise DataError(
                f"{self._path} is damaged. Remove it: the labels stay, and only undo is lost."
            ) from error
        return actions

    def carry_out(self, action: Action) -> None:
        """All of it or, with an `OSError`, none."""
        self._append(vars(action))
        done: list[Move] = []
        try:
            self._move(action.moves, done)
        except OSError:
            self._move([move[::-1] for move in reversed(done)], [])
            self._append(_FAILED)
            raise
        with suppress(OSError):  # the next start would find nothing left to do
            self._append(_DONE)

    def _finish(self, action: Action) -> None:
        def is_due(old: str, new: str) -> bool:
            return self._exists(old) and not self._exists(new)

        self._move([move for move in action.moves if is_due(*move)], [])
        self._append(_DONE)

    def _append(self, record: object) -> None:
        with self._path.open("ab", buffering=0) as file:
            size, line = file.tell(), json.dumps(record).encode() + b"\n"
            if file.write(line) < len(line):
                file.truncate(size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path))
            if record != _DONE:
                os.fsync(file.fileno())

    def _exists(self, path: str) -> bool:
        return os.path.lexists(f"{self._folder}/{path}")

    def _move(self, moves: Sequence[Move], done: list[Move]) -> None:
        homes = [{self._home(place) for place in _parents(moves, end)} for end in (0, 1)]
        try:
            for home in homes[1]:
                home.mkdir(parents=True, exist_ok=True)
            for move in moves:
                _rename(f"{self._folder}/{move[0]}", f"{self._folder}/{move[1]}")
                done.append(move)
        finally:
            for home in sorted(homes[0] | homes[1], reverse=True):
                self._remove_if_empty(home)

    def _home(self, place: str) -> Path:
        home = Path(os.path.normpath(self._folder / place))
        if not home.is_relative_to(self._root):
            raise DataError(f"{self._path} names {home}, which is outside {self._root}.")
        return home

    def _remove_if_empty(self, home: Path) -> None:
        """An empty class folder would stop `train`."""
        with suppress(OSError):
            while not self._folder.is_relative_to(home):
                home.rmdir()
                home = home.parent


def destinations(moves: Iterable[Move]) -> dict[str, str]:
    return {move[0]: move[1] for move in moves}


def _parents(moves: Iterable[Move], end: int) -> set[str]:
    return {move[end].rpartition("/")[0] for move in moves}


def _rename(old: str, new: str) -> None:
    """With strings, since `Path` would take most of the time."""
    if os.path.lexists(new):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), new)
    if os.path.islink(old) and not (link := Path(old)).readlink().is_absolute():  # noqa: PTH114
        target = link.parent.resolve() / link.readlink()  # it would not hold from the new folder
        Path(new).symlink_to(os.path.relpath(target, Path(new).parent.resolve()))
        link.unlink()
    else:
        os.rename(old, new)  # noqa: PTH104
