"""Making sense of a CSV file as a spreadsheet saves it: which rows and columns mean what."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from edgecls.datasets.dataset import folded, listed, split_named_in
from edgecls.datasets.picture_index import PICTURE_NAME
from edgecls.errors import DataError

MAX_BYTES = 256 << 20
_SAMPLED_ROWS = 2000
# Each list is tried in order.
_FILE_HEADINGS = ["file.*", "(image|img|picture|photo).*", ".*path", "(.*[ _])?id", "name"]
_LABEL_WORDS = ["labels?", "class(es)?", "category", "target"]
_LABEL_HEADINGS = [*_LABEL_WORDS, *(f"{w}[ _]?(name|id)|.+[ _]{w}" for w in _LABEL_WORDS)]
_SPLIT_HEADINGS = ["split", "(sub|data ?)?set"]
_NO_LABEL = ("", "#n/a", "n/a", "na", "nan")

Row = list[str]


@dataclass(frozen=True)
class Sheet:
    path: Path
    headings: Row  # blank if it has none
    rows: dict[int, Row]  # those of pictures, by line number
    files: int  # the column

    def splits(self) -> list[str] | None:
        column = self._split_column()
        if column is None:
            return None
        for line, row in self.rows.items():
            if not split_named_in(row[column]):
                raise DataError(
                    f"{self.path}, line {line}: the split is {row[column]!r}, "
                    "and must be train, val or test."
                )
        return [split_named_in(row[column]) or "" for row in self.rows.values()]

    def labels(self) -> list[str] | None:
        """Each row's label, or "" for a row that has none."""
        rows = list(self.rows.values())
        others = [
            n for n in range(len(self.headings)) if n not in (self.files, self._split_column())
        ]
        filled = [n for n in others if any(row[n] for row in rows)]
        # Row numbers, as pandas writes them.
        filled = [n for n in filled if self.headings[n] or not any(self.headings)]
        columns = _headed(_LABEL_HEADINGS, self.headings, others) or filled
        marks = [[_plain(row[n]) for n in columns] for row in rows]
        if len(columns) == 1:
            return [mark for (mark,) in marks] if any(map(any, marks)) else None
        one_hot = ["0"] * (len(columns) - 1) + ["1"]
        if any(self.headings) and all(sorted(each) == one_hot for each in marks):
            return [self.headings[columns[each.index("1")]] for each in marks]
        if columns:
            raise DataError(
                f"{self.path} has {len(columns)} columns that could hold the labels. "
                'Give the right one the heading "label".'
            )
        return None

    def _split_column(self) -> int | None:
        for column in _headed(_SPLIT_HEADINGS, self.headings, list(range(len(self.headings)))):
            if any(split_named_in(row[column]) for row in self.rows.values()):
                return column
        return None


def read_sheet(path: Path, names_a_picture: Callable[[str], object]) -> Sheet | None:
    """None if no column names pictures."""
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
        found = {
            sep: _hits(_parsed(lines[:_SAMPLED_ROWS], sep), names_a_picture) for sep in ",;\t|"
        }
        separator = max(found, key=lambda each: max(found[each].values(), default=0))
        rows = _parsed(lines, separator)
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as “CSV UTF-8”.") from error
    except csv.Error as error:
        raise DataError(f"Cannot read {path}: {error}. Look for a stray quote.") from error
    if not (hits := found[separator]):
        return None

    candidates = [column for column, count in hits.items() if 2 * count >= max(hits.values())]
    table = list(rows.values())
    first = min(_first_picture(table, column, names_a_picture) for column in candidates)
    above = [row for row in table[:first] if sum(map(bool, row)) >= min(2, len(row))]
    headings = above[-1] if above else [""] * len(table[0])
    files = _file_column(path, candidates, headings, table[first])
    kept = {n: row for n, row in list(rows.items())[first:] if row[files] and row != headings}
    return Sheet(path, headings, kept, files)


def _parsed(lines: list[str], separator: str) -> dict[int, Row]:
    reader, rows, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), {}, 1
    for row in reader:
        rows[line], line = [cell.strip() for cell in row], reader.line_num + 1
    width = max(map(len, rows.values()), default=0)
    return {line: row + [""] * (width - len(row)) for line, row in rows.items() if any(row)}


def _hits(rows: dict[int, Row], names_a_picture: Callable[[str], object]) -> Counter[int]:
    """By column, how many different pictures it names."""
    cells = {pair for row in rows.values() for pair in enumerate(row)}
    return Counter(column for column, cell in cells if names_a_picture(cell))


def _first_picture(table: list[Row], column: int, names_a_picture: Callable[[str], object]) -> int:
    """The rows just above it may be of missing pictures. Unlike a heading, those have a number."""
    first = next(n for n, row in enumerate(table) if names_a_picture(row[column]))
    while first and (
        PICTURE_NAME.fullmatch(cell := table[first - 1][column])
        or (re.fullmatch(r"\S*\d\S*", cell) and sum(map(bool, table[first - 1])) > 1)
    ):
        first -= 1
    return first


def _file_column(path: Path, candidates: list[int], headings: Row, row: Row) -> int:
    """Row numbers and numbered classes can match pictures that are numbered too."""
    columns = [n for n in candidates if PICTURE_NAME.fullmatch(row[n])] or candidates
    columns = _headed(_FILE_HEADINGS, headings, columns) or columns
    if len({row[n].replace("\\", "/").rpartition("/")[2] for n in columns}) > 1 or (
        len(columns) > 1 and not PICTURE_NAME.fullmatch(row[columns[0]])
    ):
        named = listed([headings[n] or f"column {n + 1}" for n in sorted(columns)])
        raise DataError(f'In {path}, {named} all name pictures. Head the right one "file".')
    return max(columns, key=lambda n: len(row[n]))


def _headed(patterns: list[str], headings: Row, columns: list[int]) -> list[int]:
    found = ([n for n in columns if re.fullmatch(p, folded(headings[n]))] for p in patterns)
    return next(filter(None, found), [])


def _plain(label: str) -> str:
    """A column with a gap in it gets its whole numbers saved as 1.0."""
    return "" if label.lower() in _NO_LABEL else re.sub(r"^(\d+)[.,]0+$", r"\1", label)
