"""Writing files and folders so that nobody ever sees half of one."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO

VIDEO_SUFFIXES = "3gp|avi|flv|h26[45]|m4v|mjpe?g|mkv|mov|mp4|mpe?g|m?ts|webm|wmv"


@contextmanager
def atomic_write(path: Path, durable: bool = True, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is whole and, if `durable`, on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk names no file, and the partial one means nothing
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed `atomic_write` left. Nobody may be writing there."""
    for path in folder.glob(".*.partial"):
        path.unlink()


def write_file(path: Path, content: bytes | str, durable: bool = True) -> None:
    with atomic_write(path, durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def cache_folder() -> Path:
    """Where downloads are kept: `EDGECLS_CACHE`, else the system's place for a user's caches."""
    from platformdirs import user_cache_dir

    return Path(os.environ.get("EDGECLS_CACHE") or user_cache_dir("edgecls", appauthor=False))


def scratch_file() -> BinaryIO:
    """A nameless file that goes when it is closed. The system's own folder may be held in RAM."""
    import tempfile

    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache_folder())
    except OSError:  # a home that cannot be written
        return tempfile.TemporaryFile()


def unused_path(folder: Path, stem: str, suffix: str) -> Path:
    """`stem`, or else `stem-2` and so on, so that nothing is replaced."""
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(path for name in names if not (path := folder / f"{name}{suffix}").exists())


def raise_if_disk_is_full(error: BaseException) -> None:
    """For a handler that would otherwise blame the file that was being read."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        error.filename = error.filename or str(cache_folder())
        raise error


def is_scene(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".toml")
