"""The INPUT of `encode` and `reconstruct`: pictures, folders, or data sets of any layout."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from edgecls.datasets import read_dataset
from edgecls.datasets.dataset import Wanted
from edgecls.datasets.folders import find_pictures
from edgecls.datasets.named import NAMED
from edgecls.datasets.tables.sheet import TABLE_SUFFIXES
from edgecls.errors import DataError
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.unreadable import Unreadable, each_picture
from edgecls.system.terminal import say

Made = TypeVar("Made")


class Given(NamedTuple):
    name: str
    picture: Source
    label: str


def read_inputs(inputs: Sequence[str], wanted: Wanted) -> list[Given]:
    """A data set gives all its splits, training first, unless one is named."""
    given, (split, file_column, label_column) = [], wanted
    for name in inputs:
        path = Path(name)
        packed = path.suffix.lower() in (".npz", ".zip", *TABLE_SUFFIXES)
        if not (path.is_dir() or packed or (name in NAMED and not path.exists())):
            given.append(Given(name, name, ""))
            continue
        try:
            dataset = read_dataset(
                name, needed=split, file_column=file_column, label_column=label_column
            )
        except DataError as error:
            if any(wanted) or not path.is_dir() or not (files := find_pictures(path)):
                raise
            say(f"Going on without labels. {error}")
            given += [Given(str(file), file, "") for file in files]  # they need no classes
            continue
        parts = [n for n in ("train", "val", "test") if n in dataset.splits and split in (n, None)]
        if not parts:
            raise DataError(f"{name} has no {split} split.")
        for part in parts:
            pictures, targets = dataset.splits[part].pictures, dataset.splits[part].targets
            for row, picture in enumerate(pictures):
                shown = str(picture) if isinstance(picture, os.PathLike) else f"{part}-{row}"
                label = "" if targets is None else dataset.labels[targets[row]]
                given.append(Given(shown, picture, label))
    return given


def for_each(
    work: Callable[[Source], Made], given: list[Given], title: str, workers: int
) -> Iterator[tuple[Given, Made | None]]:
    """None stands for a bad picture, which is reported."""
    results = each_picture(work, [each.picture for each in given], title, workers)
    for each, made in zip(given, results, strict=True):
        if isinstance(made, Unreadable):
            say(made.error)
        yield each, None if isinstance(made, Unreadable) else made
