"""Printing. Results go to stdout, and everything else to stderr."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic

import click

_CONTROLS = r"\x00-\x1f\x7f-\x9f\ud800-\udfff"  # the last are bytes of a name that is not UTF-8
_LAYOUT = r"\u2028-\u202e\u2066-\u2069"  # these break a line, or reverse it


def print_result(line: str) -> None:
    """Quicker than `click.echo`, for lines that come by the thousand."""
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def print_json(value: object) -> None:
    print_result(json.dumps(value))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1
) -> None:
    """The first `text_columns` are set to the left, and the figures after them to the right."""
    lines = [header, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        click.secho("  ".join(cells).rstrip(), bold=line is header or None)


def print_facts(facts: Mapping[str, object]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        click.echo(printable(f"{name:{width}}  {value}"))


def print_next(*words: object, prefix: str = "Next") -> None:
    click.echo(f"{prefix}: edgecls {shlex.join(map(str, words))}", err=True)


@contextmanager
def counting(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Give `report(done)`, which keeps a count on a terminal's last line."""
    shown, terminal = monotonic(), sys.stderr.isatty()

    def report(done: int) -> None:
        nonlocal shown
        if terminal and monotonic() - shown > 0.2:
            shown = monotonic()
            click.echo(
                f"\r{title}: {done:,}" + (f" of {total:,}" if total else ""), nl=False, err=True
            )

    try:
        yield report
    finally:
        click.echo("\r\033[K" * terminal, nl=False, err=True)


def printable(text: str) -> str:
    """A name with its control characters spelled out, so that it cannot steer the terminal."""
    return text if text.isprintable() else _spelled_out(f"[{_CONTROLS}{_LAYOUT}]", text)


def _spelled_out(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda found: ascii(found[0])[1:-1], text)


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
    text = cell if cell.isprintable() else _spelled_out(f"[{_CONTROLS}]", cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and text != "-" else text
