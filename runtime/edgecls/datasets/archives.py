"""A `.zip` file of any other layout. It is unpacked into the cache, once."""

import hashlib
import os
import shutil
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from edgecls.errors import DataError
from edgecls.system.files import cache_folder, raise_if_disk_is_full
from edgecls.system.terminal import say
from edgecls.system.zips import ZIP_DAMAGE

MAX_FILES = 2_000_000
MAX_GROWTH = 100  # how many times its own size an archive may unpack to, past the first GiB
_KEPT_SECONDS = 7 * 24 * 3600


def unpack(archive: Path) -> Path:
    """The folder that holds its files. It has the archive's name."""
    stat = archive.stat()
    key = hashlib.sha256(ascii((archive.resolve(), stat.st_size, stat.st_mtime_ns)).encode())
    home = _store() / key.hexdigest()[:16]
    if not home.exists():
        _store().mkdir(parents=True, exist_ok=True)
        for unused in _store().iterdir():
            if time.time() - unused.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(unused.rename(unused.with_suffix(".old")), ignore_errors=True)
        staging = home.with_suffix(f".{os.getpid()}")
        try:
            _extract(archive, staging / archive.name)
            if not home.exists():  # another process may have finished first
                staging.rename(home)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    os.utime(home)
    return next(home.iterdir())


@dataclass(frozen=True)
class Unpacked:
    """A file in the cache, which is shown as in `photos.zip/cat/1.jpg`."""

    folder: Path  # as `unpack` gave it
    inside: Path

    def __fspath__(self) -> str:
        return os.fspath(self.folder / self.inside)

    def __str__(self) -> str:
        return str(self.folder.name / self.inside)


def check_growth(archive: Path, members: list[zipfile.ZipInfo]) -> int:
    """The unpacked size. `zipfile` never gives more than is declared."""
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES or size > (1 << 30) + MAX_GROWTH * archive.stat().st_size:
        raise DataError(
            f"{archive} declares {len(members):,} files of {size / 1e9:,.0f} GB. The limits are "
            f"{MAX_FILES:,} files, and 1 GiB plus {MAX_GROWTH} times the archive's size."
        )
    return size


def _store() -> Path:
    return cache_folder().absolute() / "archives"


def _extract(archive: Path, folder: Path) -> None:
    try:
        # macOS and Info-ZIP write UTF-8 without saying so.
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as opened:
            members = [member for member in opened.infolist() if member.filename]
            size = check_growth(archive, members)
            if size > shutil.disk_usage(_store()).free:
                raise DataError(
                    f"{archive} unpacks to {size / 1e9:.1f} GB, and {_store()} has less room. "
                    "Free some, or set EDGECLS_CACHE to a folder on another disk."
                )
            if size > 100e6:
                say(f"Unpacking {archive} into {_store()}")
            targets = [folder / _safe_name(archive, member) for member in members]
            folder.mkdir(parents=True)
            for member, target in zip(members, targets, strict=True):
                is_folder = member.filename.endswith(("/", "\\"))
                (target if is_folder else target.parent).mkdir(parents=True, exist_ok=True)
                if not is_folder:  # a link comes out as a plain file
                    with opened.open(member) as packed, target.open("xb") as file:
                        shutil.copyfileobj(packed, file)
    except UnicodeDecodeError as error:
        raise DataError(
            f"{archive} holds names that are not UTF-8, as older Windows writes them. Unpack it "
            "on the computer that made it, and give the folder."
        ) from error
    except ZIP_DAMAGE as error:
        raise_if_disk_is_full(error)
        raise DataError(
            f"Cannot unpack {archive}: {str(error).rstrip('.') or 'it is cut short'}. "
            "Copy it again, or unpack it yourself and give the folder."
        ) from error


def _safe_name(archive: Path, member: zipfile.ZipInfo) -> Path:
    name = member.filename
    path = PureWindowsPath(name)  # which splits at both kinds of slash
    if path.anchor or ".." in path.parts:
        raise DataError(f"{archive} holds {name!r}, which leads out of it, so it was not unpacked.")
    return Path(*path.parts)
