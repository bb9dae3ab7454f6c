"""A CSV file of pictures and their labels, or a folder whose labels are in such files."""

import os
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecls.datasets.dataset import Dataset, Split, Wanted, folded, split_named_in
from edgecls.datasets.folders import class_folders, entries, wrapped_folder
from edgecls.datasets.tables.picture_index import PictureIndex
from edgecls.datasets.tables.sheet import TABLE_SUFFIXES, Sheet, read_sheet
from edgecls.display.numbers import listed, natural_order
from edgecls.errors import DataError
from edgecls.system.terminal import say

_MOST_TEXTS = 8  # more .txt files than this are one for each picture, and not tables
_NO_CLASS = re.compile(r".*(image|img|photo|picture|part|batch)s?[\W_]*\d*", re.IGNORECASE)


class Entry(NamedTuple):
    picture: Path
    label: str
    split: str


def read_table(path: Path, wanted: Wanted) -> Dataset | None:
    if path.suffix.lower() not in TABLE_SUFFIXES or not path.is_file():
        return None
    if dataset := _from_tables([path], PictureIndex(path.parent), wanted):
        return dataset
    raise DataError(
        f"No column of {path} names images that are in or below its folder. "
        "Give each row an image's file name and its label, or give the folder that holds both."
    )


def read_table_folder(folder: Path, wanted: Wanted) -> Dataset | None:
    """Class folders outrank a table, which may only be a log or somebody's predictions."""
    if not folder.is_dir():
        return None
    asked = wanted.file_column or wanted.label_column
    tables = _tables_in([folder], "[ct]sv") or _tables_in(entries(folder)[1], "[ct]sv")
    texts = [] if tables else _tables_in([folder], "txt")  # as Excel names its "Unicode text"
    texts = [path for path in texts if len(texts) <= _MOST_TEXTS and _has_tabs(path)]
    if not (tables := tables or texts):
        if inner := wrapped_folder(folder):
            return read_table_folder(inner, wanted)
        if asked:
            raise DataError(
                f"--file-column and --label-column need a table, and {folder} has none."
            )
        return None
    are_classes = [not _NO_CLASS.fullmatch(each.name) for each in class_folders(folder)]
    if sum(are_classes) > 1 and not asked:
        say(f"Folders give the classes here, not {tables[0].name}. Give it as DATA to use it.")
        return None
    try:
        dataset = _from_tables(tables, PictureIndex(folder), wanted)
    except DataError as error:
        if asked or are_classes:  # a lone folder is then no class, but where the pictures are
            raise
        say(f"Not using a table. {error}")
        return None
    if asked and not dataset:
        raise DataError(f"No column of {tables[0]} names images that are in or below {folder}.")
    return dataset


def _has_tabs(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\t" in file.read(1 << 16)


def _tables_in(folders: list[Path], suffix: str) -> list[Path]:
    named = re.compile(rf"[^.~].*\.{suffix}", re.IGNORECASE)
    found = (folder / n for folder in folders for n in os.listdir(folder) if named.fullmatch(n))  # noqa: PTH208
    return sorted(p for p in found if p.is_file() and "submission" not in p.name.lower())


def _from_tables(tables: list[Path], index: PictureIndex, wanted: Wanted) -> Dataset | None:
    by_split: dict[str, Sheet] = {}
    for path in tables:
        split = split_named_in(path.stem) or index.split_of(path) or "train"
        # A competition's test table is its training table without the labels.
        optional = split == "test" and len(tables) > 1
        names_a_picture = partial(index.matching, beside=path.parent)
        if sheet := read_sheet(path, names_a_picture, wanted, labels_optional=optional):
            if split in by_split:
                raise DataError(f"{by_split[split].path} and {path} both list images. Give one.")
            by_split[split] = sheet
    found = []
    for split, sheet in by_split.items():
        own, full = (
            {*map(folded, each.headings)} for each in (sheet, by_split.get("train", sheet))
        )
        labels = None if own < full and not sheet.has_label_heading() else sheet.labels()
        splits = sheet.splits() or [split if len(by_split) > 1 else "train"] * len(sheet.rows)
        found += _entries_of(sheet, labels, splits, index)
    labelled = {entry.split for entry in found if entry.label}
    found = [entry for entry in found if entry.label or entry.split not in labelled]
    homes, named_paths = {e.picture.parent for e in found}, {e.picture for e in found}
    if left := [p.name for p in index.paths if p.parent in homes and p not in named_paths]:
        say(f"Left out, because no row gives them a label: {listed(left, 3)}")
    return dataset_of(found) if found else None


def _entries_of(
    sheet: Sheet, labels: list[str] | None, splits: list[str], index: PictureIndex
) -> list[Entry]:
    found = []
    for number, (line, row) in enumerate(sheet.rows.items()):
        cell, label, split = row[sheet.files], labels[number] if labels else "", splits[number]
        if "\n" in cell + label:
            raise DataError(f"{sheet.path}, line {line}: a quote is opened and not closed.")
        if "\0" in cell:
            raise DataError(f"{sheet.path}, line {line}: it holds bytes that are not text.")
        matches = index.matching(cell, sheet.path.parent) or [sheet.path.parent / cell]
        if len(matches) > 1:
            matches = [each for each in matches if index.split_of(each) == split] or matches
        if len(matches) > 1:
            raise DataError(
                f"{sheet.path}, line {line}: {cell!r} could be {matches[0]} or {matches[1]}. "
                "Give its folder and extension too."
            )
        if label or not labels:
            found.append(Entry(matches[0], label, split))
    return found


def dataset_of(found: list[Entry]) -> Dataset:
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
