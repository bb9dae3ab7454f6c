"""Reading DATA. Each layout is a module here and a row in `READERS`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgecls.datasets.archives import as_user_knows, unpack
from edgecls.datasets.dataset import Dataset, Split, listed
from edgecls.datasets.folders import read_folders
from edgecls.datasets.idx import read_idx_folder
from edgecls.datasets.named import NAMED
from edgecls.datasets.numpy_files import read_npy_folder, read_npz
from edgecls.datasets.tables import read_table, read_table_folder
from edgecls.errors import DataError, OptionError

__all__ = ["READERS", "Dataset", "Split", "read_dataset"]

# Tried in order. A reader returns None for a path that is not in its layout.
READERS: dict[str, Callable[[Path], Dataset | None]] = {
    "an .npz file": read_npz,
    "a .zip file": lambda path: _read_archive(path),
    "a .csv file": read_table,
    "a folder of .npy files": read_npy_folder,
    "a folder of IDX files": read_idx_folder,
    "a folder with a .csv file": read_table_folder,
    "a folder of class folders": read_folders,
}


def read_dataset(
    data: str | os.PathLike[str],
    labels: Sequence[str] | None = None,
    bgr: bool = False,
    needed: str | None = None,
) -> Dataset:
    """Read a path, or the name of a well-known data set if no such path exists.

    `labels` names the classes of arrays, and `bgr` says that their channels are in OpenCV's order.
    If only one split is `needed`, the others may be left packed.
    """
    path = Path(data)
    if path.exists():
        dataset = (needed and read_idx_folder(path, needed)) or _read(path)
    elif str(data) in NAMED:
        dataset = NAMED[str(data)]()
    else:
        raise DataError(f"{data} does not exist. Give a path, or one of: {', '.join(NAMED)}.")
    if dataset is None:
        raise DataError(f"{data} is not a data set. Give one of: {', '.join(READERS)}.")
    if labels is not None:
        dataset = _with_labels(dataset, labels)
    if bgr:
        dataset = replace(dataset, splits={n: _to_rgb(s) for n, s in dataset.splits.items()})
    return dataset


def _read(path: Path) -> Dataset | None:
    return next(filter(None, (read(path) for read in READERS.values())), None)


def _read_archive(path: Path) -> Dataset | None:
    if path.suffix.lower() != ".zip" or not path.is_file():
        return None
    folder = unpack(path)
    try:
        dataset = _read(folder)
    except DataError as error:
        raise DataError(as_user_knows(error)) from error
    for split in dataset.splits.values() if dataset else ():
        for picture in split.pictures if isinstance(split.pictures, list) else ():
            if not Path(os.path.normpath(picture)).is_relative_to(folder):
                raise DataError(f"A table in {path} names {picture}, which is outside it.")
    return dataset


def _with_labels(dataset: Dataset, labels: Sequence[str]) -> Dataset:
    if isinstance(labels, str) or len(set(labels)) != len(labels) or not all(labels):
        raise OptionError(f"Labels must be a list of different names, not {labels!r}.")
    if dataset.numbered:
        return dataset.named(labels)
    if list(labels) != dataset.labels:
        raise OptionError(
            "--labels names the numbered classes of arrays. "
            f"This data's classes are: {listed(dataset.labels) or 'none'}."
        )
    return dataset


def _to_rgb(split: Split) -> Split:
    if not isinstance(split.pictures, np.ndarray):
        raise OptionError("--bgr is for arrays. Picture files state their own colours.")
    return replace(split, pictures=split.pictures[..., ::-1])
