"""Making sense of a CSV file as a spreadsheet saves it: which rows and columns mean what."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from edgecls.datasets.dataset import Wanted, folded, split_named_in
from edgecls.datasets.tables.picture_index import PICTURE_NAME
from edgecls.display.numbers import listed
from edgecls.errors import DataError
from edgecls.system.terminal import say
from edgecls.system.text import read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SAMPLED_ROWS = 2000
_MOST_SLIPS = 0.1
_MOST_CELLS = 100_000_000
# Each list is tried in order.
_FILE_HEADINGS = ["file.*", "(image|img|picture|photo).*", ".*path", "(.*[ _])?id", "name"]
_LABEL_WORDS = ["labels?", "class(es)?", "category", "target", "choice"]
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
    labelled_by: int | None  # the column that the user named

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

    def has_label_heading(self) -> bool:
        columns = list(range(len(self.headings)))
        return self.labelled_by is not None or bool(
            _headed(_LABEL_HEADINGS, self.headings, columns)
        )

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
        columns = columns if self.labelled_by is None else [self.labelled_by]
        marks = [[_plain(row[n]) for n in columns] for row in rows]
        if len(columns) == 1:
            return self._one_each([_choices(m) for (m,) in marks]) if any(map(any, marks)) else None
        if columns and any(self.headings) and all({*each} <= {"0", "1"} for each in marks):
            return self._one_each(
                [
                    [self.headings[n] for n, m in zip(columns, each, strict=True) if m == "1"]
                    for each in marks
                ]
            )
        if columns:
            raise DataError(
                f"In {self.path}, any of {_named(self.headings, columns)} could hold the labels. "
                'Choose one with --label-column, or give it the heading "label".'
            )
        return None

    def _one_each(self, labels: list[list[str]]) -> list[str]:
        """A few rows with several labels are slips. Many are another kind of task."""
        several = [
            f"line {line} ({row[self.files]}: {' and '.join(each)})"
            for (line, row), each in zip(self.rows.items(), labels, strict=True)
            if len(each) > 1
        ]
        if len(several) > max(1, _MOST_SLIPS * len(labels)):
            raise DataError(
                f"In {self.path}, {len(several):,} rows have several labels, such as {several[0]}. "
                "A model gives one label to each image, so keep one, or choose a --label-column."
            )
        if several:
            say(f"Left out of {self.path}, as it has several labels: {listed(several, 3)}")
        return [each[0] if len(each) == 1 else "" for each in labels]

    def _split_column(self) -> int | None:
        for column in _headed(_SPLIT_HEADINGS, self.headings, list(range(len(self.headings)))):
            if any(split_named_in(row[column]) for row in self.rows.values()):
                return column
        return None


def read_rows(path: Path, is_telling: Callable[[str], object]) -> dict[int, Row]:
    """By line number. The delimiter is the one that gives a column with the most telling cells."""
    lines = io.StringIO(read_text(path), newline="").readlines()

    def telling(delimiter: str) -> int:
        hits = _hits(_parsed(lines[:_SAMPLED_ROWS], delimiter), is_telling)
        return max(hits.values(), default=0)

    try:
        return _parsed(lines, max(",;\t|", key=telling))
    except csv.Error as error:
        raise DataError(f"Cannot read {path}: {error}. Look for a stray quote.") from error


def read_sheet(
    path: Path, names_a_picture: Callable[[str], object], wanted: Wanted, labels_optional: bool
) -> Sheet | None:
    """None if no column names pictures."""
    rows = read_rows(path, names_a_picture)
    if not (hits := _hits(dict(islice(rows.items(), _SAMPLED_ROWS)), names_a_picture)):
        return None

    candidates = [column for column, count in hits.items() if 2 * count >= max(hits.values())]
    table = list(rows.values())
    first = min(_first_picture(table, column, names_a_picture) for column in candidates)
    above = [row for row in table[:first] if sum(map(bool, row)) >= min(2, len(row))]
    headings = above[-1] if above else [""] * len(table[0])
    try:
        choice = wanted.label_column
        labels = _chosen(path, headings, choice, "--label-column") if choice else None
    except DataError:
        if not labels_optional:
            raise
        labels = None
    if wanted.file_column:
        files = _chosen(path, headings, wanted.file_column, "--file-column")
    else:
        others = [column for column in candidates if column != labels] or candidates
        files = _file_column(path, others, headings, table[first])
    kept = {n: row for n, row in list(rows.items())[first:] if row[files] and row != headings}
    return Sheet(path, headings, kept, files, labels)


def _parsed(lines: list[str], separator: str) -> dict[int, Row]:
    reader, rows, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), {}, 1
    for row in reader:
        rows[line], line = [cell.strip() for cell in row], reader.line_num + 1
    width = max(map(len, rows.values()), default=0)
    if width * len(rows) > _MOST_CELLS:  # one very long row would pad all the others
        raise csv.Error(f"{len(rows):,} rows of up to {width:,} cells are over the limit")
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
        raise DataError(
            f"In {path}, {_named(headings, columns)} all name images. "
            'Choose one with --file-column, or give it the heading "file".'
        )
    return max(columns, key=lambda n: len(row[n]))


def _chosen(path: Path, headings: Row, choice: str, flag: str) -> int:
    """The column with this heading or, failing that, this number."""
    everything = range(len(headings))
    headed = [n for n in everything if folded(headings[n]) == folded(choice.strip())]
    found = headed or [n for n in everything if str(n + 1) == choice]
    if len(found) != 1:
        raise DataError(
            f"{flag} {choice} fits {len(found)} of the columns of {path}: "
            f"{_named(headings, everything)}. Give a heading, or a number from 1."
        )
    return found[0]


def _named(headings: Row, columns: Iterable[int]) -> str:
    return listed([headings[n] or f"column {n + 1}" for n in sorted(columns)])


def _headed(patterns: list[str], headings: Row, columns: list[int]) -> list[int]:
    found = ([n for n in columns if re.fullmatch(p, folded(headings[n]))] for p in patterns)
    return next(filter(None, found), [])


def _choices(cell: str) -> list[str]:
    """Label Studio writes several as JSON."""
    with suppress(ValueError, TypeError, KeyError):
        return [*map(str, json.loads(cell)["choices"])] if cell.startswith("{") else [cell]
    return [cell]


def _plain(label: str) -> str:
    """A column with a gap in it gets its whole numbers saved as 1.0."""
    label = unicodedata.normalize("NFC", label)  # as the names of class folders are
    return "" if label.lower() in _NO_LABEL else re.sub(r"^(\d+)[.,]0+$", r"\1", label)
