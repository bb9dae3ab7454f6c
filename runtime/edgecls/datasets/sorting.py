"""What `edgecls label` and `--save` leave in a folder of class folders."""

import os
from functools import lru_cache
from pathlib import Path

WORKSPACE = ".edgecls"  # beside the class folders. It marks a folder that is being sorted.
CROP_FILE = "crop"  # in it: the fractions that were drawn, as for --crop
UNLABELLED = "unlabelled"  # beside the class folders, but no class
MODEL_LABELLED = "model-labelled"  # in a class folder: suggestions that were accepted unseen
CONFIRMED = "confirmed"  # in a class folder: a model's guesses that a person has agreed with

_GUESSES = ".guesses"  # beside the class folders: where `--save` has put each file, ending in NUL
_UNLABELLED_NAMES = (UNLABELLED, "unlabeled")


def is_being_sorted(folder: Path) -> bool:
    return (folder / WORKSPACE).is_dir()


def means_no_class(name: str) -> bool:
    return name.lower() in _UNLABELLED_NAMES


def note_guess(path: Path) -> int:
    """For as long as a file is at `path`, its class folder is only a guess. Returns bytes added."""
    with (path.parent.parent / _GUESSES).open("ab") as file:
        return file.write(os.fsencode(f"{path.parent.name}/{path.name}\0"))


def guesses_in(folder: Path) -> frozenset[str]:
    """As CLASS/NAME."""
    try:
        status = (folder / _GUESSES).stat()
    except OSError:
        return frozenset()
    return _guesses(folder.absolute(), status.st_mtime_ns, status.st_size)


def is_accepted(parts: list[str] | tuple[str, ...]) -> bool:
    """For the parts of a path. Numbered folders are made where a name is taken."""
    return next((p for p in parts[-2::-1] if not p.isdecimal()), "") == MODEL_LABELLED


def is_model_labelled(picture: object) -> bool:
    if not isinstance(picture, os.PathLike):
        return False
    path = Path(picture)
    return is_accepted(path.parts) or "/".join(path.parts[-2:]) in guesses_in(path.parent.parent)


@lru_cache(8)
def _guesses(folder: Path, *_version: int) -> frozenset[str]:
    return frozenset(os.fsdecode((folder / _GUESSES).read_bytes()).split("\0"))
