"""Printing results: as lines, tables, JSON or Markdown."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

import click

from edgecls.system.terminal import CONTROLS, printable, say


def print_result(line: str) -> None:
    """Quicker than `click.echo`, for lines that come by the thousand."""
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def print_json(value: object) -> None:
    print_result(json.dumps(value))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1
) -> None:
    heading, *lines = _table_lines(header, rows, text_columns)
    click.secho(heading, bold=True)
    click.echo("".join(line + "\n" for line in lines), nl=False)


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    for line in _table_lines(header, rows, text_columns):
        say(line)


def _table_lines(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int
) -> Iterator[str]:
    """The first `text_columns` are set to the left, and the figures after them to the right."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        yield "  ".join(cells).rstrip()


def print_facts(facts: Mapping[str, object]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        click.echo(printable(f"{name:{width}}  {value}"))


def print_next(*words: object, prefix: str = "Next") -> None:
    say(f"{prefix}: edgecls {shlex.join(map(str, words))}")


def print_markdown_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1
) -> None:
    rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
    for line in header, rule, *(map(markdown_text, row) for row in rows):
        click.echo(f"| {' | '.join(line)} |")
    click.echo()


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$@]", r"\\\g<0>", printable(text))


def spreadsheet_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell, CONTROLS)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and text != "-" else text
