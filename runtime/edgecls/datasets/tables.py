"""A CSV file of pictures and their labels, or a folder whose labels are in such files."""

import logging
import os
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecls.datasets.archives import as_user_knows
from edgecls.datasets.dataset import Dataset, Split, folded, listed, natural_order, split_named_in
from edgecls.datasets.folders import class_folders, entries
from edgecls.datasets.picture_index import PictureIndex
from edgecls.datasets.spreadsheets import Sheet, read_sheet
from edgecls.errors import DataError

_SUFFIXES = (".csv", ".tsv")
_NO_CLASS = re.compile(r".*(image|img|photo|picture|part|batch)s?[\W_]*\d*", re.IGNORECASE)
_log = logging.getLogger("edgecls")


class _Entry(NamedTuple):
    picture: Path
    label: str
    split: str


def read_table(path: Path) -> Dataset | None:
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return None
    if dataset := _from_tables([path], PictureIndex(path.parent)):
        return dataset
    raise DataError(
        f"No column of {path} names pictures that are in or below its folder. "
        "Give each row a picture's file name and its label, or give the folder that holds both."
    )


def read_table_folder(folder: Path) -> Dataset | None:
    """Class folders outrank a table, which may only be a log or somebody's predictions."""
    if not folder.is_dir():
        return None
    tables = _tables_in(folder, "") or _tables_in(folder, "[!._]*/")
    if not tables:
        files, folders = entries(folder) if len(os.listdir(folder)) < 9 else ([], [])  # noqa: PTH208
        wrapper = len(folders) == 1 and not files and not folders[0].is_symlink()
        return read_table_folder(folders[0]) if wrapper else None
    are_classes = [not _NO_CLASS.fullmatch(each.name) for each in class_folders(folder)]
    if sum(are_classes) > 1:
        _log.warning("Folders give the classes here, not %s. Give it as DATA to use it.", tables[0])
        return None
    try:
        return _from_tables(tables, PictureIndex(folder))
    except DataError as error:
        if are_classes and not any(are_classes):
            raise
        _log.warning("Not using a table. %s", as_user_knows(error))
        return None


def _tables_in(folder: Path, below: str) -> list[Path]:
    found = sorted(folder.glob(f"{below}[!.~]*.[cCtT][sS][vV]"))
    return [path for path in found if "submission" not in path.name.lower()]


def _from_tables(tables: list[Path], index: PictureIndex) -> Dataset | None:
    by_split: dict[str, Sheet] = {}
    for path in tables:
        if sheet := read_sheet(path, partial(index.matching, beside=path.parent)):
            split = split_named_in(path.stem) or index.split_of(path) or "train"
            if by_split.setdefault(split, sheet) is not sheet:
                raise DataError(f"{by_split[split].path} and {path} both list pictures. Give one.")
    found = []
    for split, sheet in by_split.items():
        # A competition's test table is its training table without the labels.
        own, full = (
            {*map(folded, each.headings)} for each in (sheet, by_split.get("train", sheet))
        )
        labels = None if own < full else sheet.labels()
        splits = sheet.splits() or [split] * len(sheet.rows)
        named = _entries_of(sheet, labels, splits, index)
        whole = len(by_split) == 1 and not sheet.splits()
        found += [entry._replace(split="train") for entry in named] if whole else named
    homes, named_paths = {e.picture.parent for e in found}, {e.picture for e in found}
    if left := [str(p) for p in index.paths if p.parent in homes and p not in named_paths]:
        _log.warning("Left out, as no row labels them: %s", as_user_knows(listed(left, 3)))
    return _dataset(found) if found else None


def _entries_of(
    sheet: Sheet, labels: list[str] | None, splits: list[str], index: PictureIndex
) -> list[_Entry]:
    found = []
    for number, (line, row) in enumerate(sheet.rows.items()):
        cell, label, split = row[sheet.files], labels[number] if labels else "", splits[number]
        if "\n" in cell + label:
            raise DataError(f"{sheet.path}, line {line}: a quote is opened and not closed.")
        matches = index.matching(cell, sheet.path.parent) or [sheet.path.parent / cell]
        if len(matches) > 1:
            matches = [each for each in matches if index.split_of(each) == split] or matches
        if len(matches) > 1:
            raise DataError(
                f"{sheet.path}, line {line}: {cell!r} could be {matches[0]} or {matches[1]}. "
                "Give its folder and extension too."
            )
        found += [_Entry(matches[0], label, split)] * bool(label or not labels)
    return found


def _dataset(found: list[_Entry]) -> Dataset:
    """Labels that differ only in case are one class, by its commonest spelling. Letters are not."""
    spellings: dict[str, str] = {}
    names = {"": ""}
    for label, _ in Counter(entry.label for entry in found if entry.label).most_common():
        names[label] = spellings.setdefault(folded(label) if label[1:] else label, label)
    labels = sorted(spellings.values(), key=natural_order)
    numbers = {label: number for number, label in enumerate(labels)}
    splits = {}
    for split in dict.fromkeys(entry.split for entry in found):
        members = [entry for entry in found if entry.split == split]
        targets = [numbers[names[entry.label]] for entry in members if entry.label]
        pictures = [entry.picture for entry in members]
        splits[split] = Split(pictures, np.array(targets, np.intp) if targets else None)
    return Dataset(labels, splits, numbered=bool(labels) and all(map(str.isdecimal, labels)))
