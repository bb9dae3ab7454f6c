"""The names that `edgecls label` and `--save` leave in a folder of class folders."""

import os
import re
from pathlib import Path

WORKSPACE = ".edgecls"  # beside the class folders. It marks a folder that is being sorted.
CROP_FILE = "crop"  # in it: the fractions that were drawn, as for --crop
UNLABELLED = "unlabelled"  # beside the class folders, but no class
MODEL_LABELLED = "model-labelled"  # in a class folder: suggestions that nobody has checked
BEFORE, AFTER = "before", "after"  # a change of label

_UNLABELLED_NAMES = (UNLABELLED, "unlabeled")
_SAVED_FRAME = re.compile(
    rf"\d{{8}}-\d{{6}}-\d{{6}}-(unfamiliar|unsure|anomaly|{BEFORE}|{AFTER})\.\w+"
)


def is_being_sorted(folder: Path) -> bool:
    return (folder / WORKSPACE).is_dir()


def means_no_class(name: str) -> bool:
    return name.lower() in _UNLABELLED_NAMES


def is_model_labelled(picture: object) -> bool:
    return isinstance(picture, os.PathLike) and MODEL_LABELLED in Path(picture).parts[-3:-1]


def is_saved_frame(name: str) -> bool:
    """Such a file's folder is only a model's guess, until somebody has looked at it."""
    return bool(_SAVED_FRAME.fullmatch(name))
