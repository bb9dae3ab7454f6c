"""A CSV file of pictures and their labels, or a folder whose labels are in such files."""

import csv
import logging
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecls.datasets.dataset import Dataset, Split, folded, listed, natural_order, split_named_in
from edgecls.datasets.folders import entries, find_pictures
from edgecls.errors import DataError

MAX_BYTES = 256 << 20
_SUFFIXES = (".csv", ".tsv")
_LABEL_HEADINGS = ("label", "class", "category", "target")
_SPLIT_HEADINGS = ("split", "set", "subset", "data set", "dataset")
_PICTURE_NAME = re.compile(r".+\.(jpe?g|png|webp|hei[cf]|bmp|gif|tiff?|p[gp]m)", re.IGNORECASE)
_SAMPLED_ROWS = 200

Rows = list[tuple[int, list[str]]]  # each with its line number


class _Entry(NamedTuple):
    picture: Path
    label: str
    split: str


class _Pictures:
    """Finds the file that a cell means: in any letter case, without its folder or its extension."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.by_name: dict[str, list[Path]] = defaultdict(list)
        for path in find_pictures(folder):
            for name in {folded(path.name), folded(path.stem)}:
                self.by_name[name].append(path)

    def matching(self, cell: str) -> list[Path]:
        cell = cell.replace("\\", "/")
        *folders, name = folded(cell).split("/")
        found = self.by_name.get(name, [])
        exact = self.folder / cell
        if exact in found or (folders and _PICTURE_NAME.fullmatch(name) and exact.is_file()):
            return [exact]
        for depth, folder in enumerate(reversed(folders), 2):  # a path from another computer
            narrower = [p for p in found if folded("".join(p.parts[-depth : 1 - depth])) == folder]
            if not narrower:  # the same name in some other folder may be another picture
                return [p for p in found if depth > 2 or p.parent == self.folder]
            found = narrower
        return found


def read_table(path: Path) -> Dataset | None:
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return None
    if found := _entries_of(path, _Pictures(path.parent)):
        return _dataset(found)
    raise DataError(
        f"No column of {path} names pictures that are in or below its folder. "
        "Give each row a picture's file name and its label."
    )


def read_table_folder(folder: Path) -> Dataset | None:
    """Class folders outrank a table, which may only be a list of somebody's predictions."""
    if not folder.is_dir():
        return None
    tables = [
        path
        for path in sorted(folder.glob("[!.~]*"))
        if path.suffix.lower() in _SUFFIXES and "submission" not in path.name.lower()
    ]
    if not tables:
        files, folders = entries(folder)
        wrapper = len(folders) == 1 and not files and not folders[0].is_symlink()
        return read_table_folder(folders[0]) if wrapper else None
    pictures = _Pictures(folder)
    homes = {path.parent for paths in pictures.by_name.values() for path in paths}
    if len(homes) > len({split_named_in(home.name) for home in homes}):
        logging.getLogger("edgecls").warning(
            "Folders give the classes here. To use %s instead, give it as DATA.", tables[0]
        )
        return None
    found = {table: listing for table in tables if (listing := _entries_of(table, pictures))}
    if len({listing[0].split for listing in found.values()}) < len(found):
        raise DataError(f"{listed([*map(str, found)])} all label pictures. Give one as DATA.")
    return _dataset([entry for each in found.values() for entry in each]) if found else None


def _entries_of(path: Path, pictures: _Pictures) -> list[_Entry]:
    rows, names = _read_rows(path, pictures)
    if not rows:
        return []
    first = next(
        number
        for number, (_, row) in enumerate(rows)
        if pictures.matching(row[names]) or _PICTURE_NAME.fullmatch(row[names])
    )
    # The headings are the last row before the pictures, unless that is a title in one cell.
    above = [row for _, row in rows[:first] if sum(map(bool, row)) > 1]
    headings = [folded(cell) for cell in (above[-1] if above else [""] * len(rows[0][1]))]
    rows = [(line, row) for line, row in rows[first:] if row[names] and row not in above]
    splits = next((headings.index(name) for name in _SPLIT_HEADINGS if name in headings), None)
    filled = [n for n in range(len(headings)) if any(row[n] for _, row in rows)]
    labels = _label_column(path, headings, [n for n in filled if n not in (names, splits)])

    found, unlabelled = [], []
    for line, row in rows:
        split = split_named_in(path.stem) or "train" if splits is None else row[splits]
        if not (split := split_named_in(split) or ""):
            raise DataError(f"{path}, line {line}: the split must be train, val or test.")
        matches = pictures.matching(row[names]) or [pictures.folder / row[names]]
        in_split = [m for m in matches if split_named_in(m.parent.name) == split]
        if len(matches := in_split or matches) > 1:
            raise DataError(
                f"{path}, line {line}: {row[names]!r} could be {matches[0]} or {matches[1]}. "
                "Give its folder and extension too."
            )
        if labels is None or row[labels]:
            found.append(_Entry(matches[0], "" if labels is None else row[labels], split))
        else:
            unlabelled.append(str(line))
    if unlabelled:
        logging.getLogger("edgecls").warning(
            "Left out, as they have no label: lines %s of %s", listed(unlabelled), path
        )
    return found


def _read_rows(path: Path, pictures: _Pictures) -> tuple[Rows, int]:
    """The rows and the column of file names, by whichever separator finds the most pictures."""
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
        hits = Counter(
            (separator, column, len(row) > 1)
            for separator in ",;\t|"
            for _, row in _parsed(lines[:_SAMPLED_ROWS], separator)
            for column, cell in enumerate(row)
            if pictures.matching(cell)
        )
        if not hits:
            return [], 0
        # Row numbers and numbered classes can match pictures that are numbered too.
        separator, column, _ = max(hits, key=lambda key: _evidence(lines, hits[key], *key))
        rows = _parsed(lines, separator)
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as “CSV UTF-8”.") from error
    except (csv.Error, OSError, ValueError) as error:
        raise DataError(f"Cannot read {path}: {error}.") from error
    width = max(len(row) for _, row in rows)
    return [(line, row + [""] * (width - len(row))) for line, row in rows], column


def _evidence(
    lines: list[str], hits: int, separator: str, column: int, several: bool
) -> tuple[int, int, int, bool]:
    rows = _parsed(lines[:_SAMPLED_ROWS], separator)
    cells = {row[column] for _, row in rows if column < len(row)}
    with_extension = sum(bool(_PICTURE_NAME.fullmatch(cell)) for cell in cells)
    has_heading = any(not cell.isdecimal() for cell in cells - {""})
    return min(hits, with_extension), min(hits, len(cells)), has_heading, several


def _parsed(lines: list[str], separator: str) -> Rows:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line, row) for line, row in rows if any(row)]


def _label_column(path: Path, headings: list[str], candidates: list[int]) -> int | None:
    for name in _LABEL_HEADINGS:
        exact = [n for n in candidates if headings[n] in (name, f"{name}s", f"{name}es")]
        if len(named := exact or [n for n in candidates if name in headings[n]]) == 1:
            return named[0]
    if len(candidates) > 1:
        raise DataError(
            f"{path} has {len(candidates)} columns that could hold the labels. "
            'Give the right one the heading "label".'
        )
    return candidates[0] if candidates else None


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
