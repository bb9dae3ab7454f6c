"""Reading DATA. Each layout is a module here and a row in `READERS`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgecls.datasets.archives import Unpacked, unpack
from edgecls.datasets.arrays.idx import read_idx_folder
from edgecls.datasets.arrays.numpy_files import read_npy_folder, read_npz
from edgecls.datasets.dataset import Dataset, Split, Wanted
from edgecls.datasets.edge_impulse import read_edge_impulse
from edgecls.datasets.folders import read_folders
from edgecls.datasets.named import NAMED
from edgecls.datasets.tables.reader import read_table, read_table_folder
from edgecls.display.numbers import listed
from edgecls.errors import DataError, OptionError

__all__ = ["READERS", "Dataset", "Split", "read_dataset"]

# Tried in order. A reader returns None for a path that is not in its layout.
READERS: dict[str, Callable[[Path, Wanted], Dataset | None]] = {
    "an .npz file": lambda path, _: read_npz(path),
    "a .zip file": lambda path, wanted: _read_archive(path, wanted),
    "a .csv file": read_table,
    "a folder of .npy files": lambda path, _: read_npy_folder(path),
    "a folder of IDX files": lambda path, wanted: read_idx_folder(path, wanted.split),
    "a folder from Edge Impulse": lambda path, _: read_edge_impulse(path),
    "a folder with a .csv file": read_table_folder,
    "a folder of class folders": lambda path, _: read_folders(path),
}


def read_dataset(
    data: str | os.PathLike[str],
    labels: Sequence[str] | None = None,
    bgr: bool = False,
    needed: str | None = None,
    *,
    file_column: str | None = None,
    label_column: str | None = None,
) -> Dataset:
    """Read a path, or the name of a well-known data set if no such path exists.

    `labels` names the classes of arrays, and `bgr` says that their channels are in OpenCV's order.
    If only one split is `needed`, the others may be left packed. A table's columns are given by
    their headings, or by their numbers from 1.
    """
    path = Path(data)
    if path.exists():
        dataset = _read(path, Wanted(needed, file_column, label_column))
    elif str(data) in NAMED:
        dataset = NAMED[str(data)]()
    else:
        raise DataError(f"{data} does not exist. Give a path, or one of: {', '.join(NAMED)}.")
    if dataset is None:
        raise DataError(f"{data} is not a data set. Give one of: {', '.join(READERS)}.")
    if labels is not None:
        dataset = _with_labels(dataset, labels)
    return dataset.with_red_first() if bgr else dataset


def _read(path: Path, wanted: Wanted) -> Dataset | None:
    return next(filter(None, (read(path, wanted) for read in READERS.values())), None)


def _read_archive(path: Path, wanted: Wanted) -> Dataset | None:
    if path.suffix.lower() != ".zip" or not path.is_file():
        return None
    folder = unpack(path)
    try:
        dataset = _read(folder, wanted)
    except DataError as error:
        raise DataError(str(error).replace(str(folder), str(path))) from error

    def unpacked(picture: Any) -> Unpacked:
        inside = Path(os.path.normpath(picture))
        if not inside.is_relative_to(folder):
            raise DataError(f"A table in {path} names {picture}, which is outside it.")
        return Unpacked(folder, inside.relative_to(folder))

    if dataset is None or dataset.holds_arrays:
        return dataset
    splits = {
        n: replace(s, pictures=[*map(unpacked, s.pictures)]) for n, s in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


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
