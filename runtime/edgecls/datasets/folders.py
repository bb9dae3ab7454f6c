"""Pictures in folders: one for each class, perhaps under train, val and test."""

import errno
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from edgecls.datasets.dataset import Dataset, Split, folded, same_class, split_named_in
from edgecls.datasets.sorting import CONFIRMED, MODEL_LABELLED, is_being_sorted, means_no_class
from edgecls.display.numbers import listed, natural_order
from edgecls.errors import DataError
from edgecls.system.files import VIDEO_SUFFIXES
from edgecls.system.terminal import say

MAX_DEPTH = 32
MASKS = "ground_truth"  # beside the splits
_SYSTEM_FOLDERS = re.compile(
    r"\..*|__MACOSX|__pycache__|lost\+found|System Volume Information|\$RECYCLE\.BIN|RECYCLER"
    r"|FOUND\.\d+|LOST\.DIR|@eaDir|@__thumb|@Recently-Snapshot|[#@]recycle|#snapshot",
    re.IGNORECASE,
)
# A hidden .icloud file stands for a picture that was never downloaded, so it counts as unreadable.
_CLUTTER = re.compile(
    r"\.(?!.*\.icloud$).*|Icon\r|.*:Zone\.Identifier|licen[cs]e|readme|.*\.("
    r"aae|[ct]sv|db|docx|gz|html|ini|ipynb|json|labels|md|np[yz]|ods|pdf|py|txt|xlsx?|xm[lp]|ya?ml|zip"
    rf"|{VIDEO_SUFFIXES})",
    re.IGNORECASE,
)
_RUN_MARKS = ("run.json", ".training")


def find_pictures(folder: Path, _parents: tuple[Path, ...] = ()) -> list[Path]:
    """Every file below `folder` that may be a picture. Its content decides later."""
    real = folder.resolve()
    if real in _parents:  # a link that leads back up
        return []
    if len(_parents) > MAX_DEPTH:
        raise DataError(f"{folder} is nested deeper than the limit of {MAX_DEPTH} folders.")
    files, folders = entries(folder)
    return files + [path for sub in folders for path in find_pictures(sub, (*_parents, real))]


def expand_folders(inputs: Sequence[str | Path], leaving_out: Sequence[Path] = ()) -> list[str]:
    """The inputs, with each folder replaced by the pictures below it."""
    names, is_output = [], written_to(leaving_out, inputs)
    for name in inputs:
        found = find_pictures(Path(name)) if Path(name).is_dir() else [Path(name)]
        if not found:
            raise DataError(f"{name} holds no images.")
        names += [str(p) for p in found if not is_output(p)] if Path(name).is_dir() else [str(name)]
    return names


def written_to(outputs: Sequence[Path], inputs: Sequence[str | Path]) -> Callable[[Path], bool]:
    """A test for the files of an output folder that lies inside an input folder."""
    below = [
        Path(name) / output.resolve().relative_to(Path(name).resolve())
        for output in outputs
        for name in inputs
        if Path(name).resolve() in output.resolve().parents
    ]
    return lambda path: any(map(path.is_relative_to, below))


def read_folders(root: Path) -> Dataset | None:
    if not root.is_dir():
        return None
    places = split_folders(root)
    classes = {name: _classes(places[name]) for name in ("train", "val", "test") if name in places}
    known = list(classes.get("train", ()))
    classes = {name: _spelled_as(known, found) for name, found in classes.items()}
    labels = sorted({label for found in classes.values() for label in found}, key=natural_order)
    splits: dict[str, Split] = {}
    for name, found in classes.items():
        pictures = [path for paths in found.values() for path in paths]
        targets = np.repeat([labels.index(label) for label in found], [*map(len, found.values())])
        split = Split(pictures, targets) if found else Split(_loose(places[name]), None)
        if len(split):
            splits[name] = split
    if not splits:
        if packed := min(root.glob("*.zip"), default=None):
            raise DataError(f"{root} holds no images, but {packed.name} may. Unpack it.")
        raise DataError(f"{root} holds no images. Put them in one folder for each class.")
    return Dataset(labels, splits)


def is_class_name(name: str) -> bool:
    """False for one whose folder would be skipped, or taken for something else."""
    reserved = means_no_class(name) or name in ("runs", MODEL_LABELLED, CONFIRMED)
    return not (reserved or _SYSTEM_FOLDERS.fullmatch(name))


def class_folders(root: Path) -> list[Path]:
    """Those of the training split that are not empty."""
    try:
        place = split_folders(root).get("train")
    except DataError:
        return []
    return [each for each in entries(place)[1] if any(entries(each))] if place else []


def split_folders(root: Path) -> dict[str, Path]:
    _, folders = entries(root)
    if any(map(_split_name, folders)):
        folders = [folder for folder in folders if folder.name != MASKS]
    by_name = {folder: _split_name(folder) for folder in folders}
    splits = {name: folder for folder, name in by_name.items() if name}
    others = [f for f in folders if f not in splits.values() and not means_no_class(f.name)]
    # "train" and "test" can be the names of classes too, beside "bus" and "car".
    are_flat = others and all(not entries(folder)[1] for folder in folders)
    are_sorted = is_being_sorted(root) and not any(map(_holds_classes, splits.values()))
    if splits and not are_flat and not are_sorted:
        strays = [folder.name for folder in others if find_pictures(folder)]
        inside = [{folded(f.name) for f in entries(_unwrapped(s))[1]} for s in splits.values()]
        surely_splits = len(inside) > 1 and set.intersection(*inside)
        if strays and surely_splits and not any(entries(_unwrapped(each))[1] for each in others):
            say(f"Left out, because these folders are not train, val or test: {listed(strays)}")
        elif strays:
            raise DataError(
                f"{root} has {listed(strays)} beside {listed([f.name for f in splits.values()])}, "
                "so it is unclear whether these folders are classes or splits. For classes, move "
                "the images up from the folders inside them. For splits, keep only train, val "
                "and test here."
            )
        return {name: _unwrapped(folder) for name, folder in splits.items()}
    if (inner := wrapped_folder(root)) and entries(inner)[1]:
        return split_folders(inner)
    return {"train": root}


def _holds_classes(folder: Path) -> bool:
    files, folders = entries(folder)
    return not files and any(each.name not in (MODEL_LABELLED, CONFIRMED) for each in folders)


def wrapped_folder(root: Path) -> Path | None:
    """The one folder that an archive wraps around its contents."""
    files, folders = entries(root)
    alone = len(folders) == 1 and not files and not is_being_sorted(root)
    return folders[0] if alone and not folders[0].is_symlink() else None


def _split_name(folder: Path) -> str | None:
    """`train` and `Training_Set` are splits. So is `seg_train`, if it holds folders."""
    one_word = re.fullmatch("[^a-z]*[a-z]+[^a-z]*(set)?", folder.name.lower())
    named = split_named_in(folder.name)
    return named if named and (one_word or entries(folder)[1]) else None


def _spelled_as(known: list[str], classes: dict[str, list[Path]]) -> dict[str, list[Path]]:
    merged: dict[str, list[Path]] = {}
    for label, paths in classes.items():
        merged.setdefault(same_class(label, known), []).extend(paths)
    return merged


def _unwrapped(folder: Path) -> Path:
    """Archives often unpack to `training_set/training_set`."""
    return folder / folder.name if entries(folder) == ([], [folder / folder.name]) else folder


def _loose(folder: Path) -> list[Path]:
    """The pictures that are in no class."""
    files, folders = entries(folder)
    waiting = [each for each in folders if means_no_class(each.name)]
    return files + [path for each in waiting for path in find_pictures(each)]


def class_name(folder_name: str) -> str:
    """macOS stores an accent apart from its letter, and Linux as it was typed."""
    return unicodedata.normalize("NFC", os.fsencode(folder_name).decode(errors="replace"))


def _classes(folder: Path) -> dict[str, list[Path]]:
    loose, folders = entries(folder)
    folders = [each for each in folders if not means_no_class(each.name)]
    if lost := [path for path in loose if folders and not path.suffix and not path.exists()]:
        raise DataError(f"{lost[0]} is a link to {lost[0].readlink()}, which does not exist.")
    classes = {class_name(each.name): find_pictures(each) for each in folders}
    if len(classes) < len(folders):
        raise DataError(f"Two folders in {folder} have names that read the same. Rename one.")
    if (unlabelled := _loose(folder)) and not any(classes.values()):
        return {}
    if loose and len(loose) >= sum(map(len, classes.values())) and not is_being_sorted(folder):
        raise DataError(
            f"{folder} has {len(loose)} images outside its class folders. Move each into a "
            "class, as `edgecls label` helps you to, or all into one flat folder."
        )
    if unlabelled:
        say(
            "Left out, because they are not in a class folder: "
            f"{listed([path.name for path in unlabelled], 3)}"
        )
    return classes


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files and the folders in `folder`, in natural order and without clutter."""
    files, folders = [], []
    with os.scandir(folder) as scan:
        found = sorted(scan, key=lambda entry: natural_order(entry.name))
    for entry in found:
        path = folder / entry.name
        if entry.is_symlink() and _leads_to_itself(path):
            continue
        if entry.is_dir():
            if not _SYSTEM_FOLDERS.fullmatch(entry.name) and not _holds_runs(path):
                folders.append(path)
        # A dead link is kept, so that it is reported as unreadable.
        elif (entry.is_file() or not path.exists()) and not _CLUTTER.fullmatch(entry.name):
            files.append(path)
    return files, folders


def _leads_to_itself(link: Path) -> bool:
    try:
        return link.samefile(link.parent)
    except OSError as error:
        return error.errno == errno.ELOOP


def _holds_runs(folder: Path) -> bool:
    """Training from inside the data's folder puts its runs there."""
    inside = [folder, *(folder.iterdir() if folder.name == "runs" else ())]
    emptied = folder.name == "runs" and len(inside) == 1
    return emptied or any((each / mark).exists() for each in inside for mark in _RUN_MARKS)
