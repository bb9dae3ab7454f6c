"""Printing. Results go to stdout, and everything else to stderr."""

import json
import os
import shlex
from collections.abc import Iterable, Sequence

import click


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` are set to the left, and the figures after them to the right."""
    lines = [header, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        click.secho("  ".join(cells).rstrip(), bold=line is header or None)


def print_next(*words: str | os.PathLike[str]) -> None:
    click.echo(f"Next: edgecls {shlex.join(map(os.fspath, words))}", err=True)


def printable(text: str) -> str:
    """A name with its control characters spelled out, so that it cannot steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def metric(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.5f}" if name.endswith("mse") else f"{value:.2%}"


def milliseconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.2f}"


def file_size(size: int) -> str:
    return f"{size / 1e3:.0f} kB" if size < 1e6 else f"{size / 1e6:.2f} MB"
