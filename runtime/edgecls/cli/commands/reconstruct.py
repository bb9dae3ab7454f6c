from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.errors import DataError
from edgecls.system.terminal import say

if TYPE_CHECKING:
    from edgecls.arrays import Pixels
    from edgecls.datasets.dataset import Wanted
    from edgecls.model import Model

Made = Iterator[tuple[str, "list[Pixels] | None"]]  # a name, and the picture before and after

_ON_THE_SHEET = 40


@click.command("reconstruct")
@options.model
@options.inputs
@click.option(
    "--out",
    type=options.path,
    default="rebuilt",
    metavar="DIR",
    help="The folder to write to (default: rebuilt).",
)
@options.split
@options.columns
@options.threads
@options.engine
def command(
    model: Path,
    inputs: tuple[str, ...],
    out: Path,
    split: str | None,
    threads: int | None,
    engine: str | None,
    **columns: str | None,
) -> None:
    """Run images through an autoencoder, and save what comes out.

    INPUT is an image, a folder, a data set, or a file of codes from `edgecls encode`. It also
    writes sheet.png, with the first 40 images before and after. No existing file is replaced.

    \b
    Example:
      edgecls reconstruct model.int8.tflite noisy/ --out clean/
      edgecls reconstruct model.int8.tflite codes.npy
    """
    from edgecls.datasets.dataset import Wanted
    from edgecls.display.montage import contact_sheet
    from edgecls.model import load
    from edgecls.preprocessing.decode import encode
    from edgecls.system.files import unused_path, write_file

    loaded = load(model, threads, engine)
    loaded.task.accept_command("reconstruct")
    options.check_apart(out, "--out", inputs)
    codes = [_read_codes(Path(name)) for name in inputs]
    if any(codes) and not all(codes):
        raise click.UsageError("Give either images or codes.")
    rows = [row for each in codes for row in each]
    shown, written, failed = [], 0, False
    for name, pictures in (
        _decoded(loaded, rows) if rows else _rebuilt(loaded, inputs, Wanted(split, **columns), out)
    ):
        if pictures is None:
            failed = True
            continue
        out.mkdir(parents=True, exist_ok=True)
        path = unused_path(out, Path(name.lstrip("'")).stem, ".png")
        write_file(path, encode(pictures[-1], "PNG"), durable=False)
        shown += [pictures] * (written < _ON_THE_SHEET)
        written += 1
    if shown:
        write_file(sheet := unused_path(out, "sheet", ".png"), encode(contact_sheet(shown), "PNG"))
        click.echo(f"{out}: {written:,} images, and {sheet.name}")
        printing.print_next("predict", model, "photo.jpg", "--heatmaps", "maps")
    if failed:
        raise click.exceptions.Exit(1)


def _rebuilt(model: "Model", inputs: tuple[str, ...], wanted: "Wanted", out: Path) -> Made:
    from edgecls.cli.inputs import for_each, read_inputs
    from edgecls.datasets.folders import written_to

    result: Any
    is_output = written_to([out], inputs)
    pictures = [each for each in read_inputs(inputs, wanted) if not is_output(Path(each.name))]
    for given, result in for_each(model.predict, pictures, "Rebuilding", model.workers):
        yield given.name, result and [result.original, result.pixels]


def _decoded(model: "Model", rows: list[tuple[str, Any]]) -> Made:
    import numpy as np

    for name, code in rows:
        if missing := np.isnan(code).all():
            say(f"{name} has no code.")
        yield name, None if missing else [model.decode(code)]


def _read_codes(path: Path) -> list[tuple[str, Any]]:
    """Each code with a name, or nothing if the file does not hold codes."""
    import numpy as np

    from edgecls.datasets.tables.sheet import TABLE_SUFFIXES, read_rows

    try:
        if path.suffix.lower() == ".npy":
            codes = np.atleast_2d(np.lib.format.open_memmap(path, "r")).astype(np.float32)
            return [(f"{path.stem}-{row}.npy", code) for row, code in enumerate(codes)]
        if path.suffix.lower() not in TABLE_SUFFIXES:
            return []
        rows = read_rows(path, lambda cell: cell == "code_0").values()
        headings, *records = [*dropwhile(lambda row: "code_0" not in row, rows)] or [[]]
        return [
            (
                row.get("input") or f"{path.stem}-{number}.csv",
                [float(row[key].replace(",", ".")) for key in row if key.startswith("code_")],
            )
            for number, row in enumerate(dict(zip(headings, r, strict=True)) for r in records)
            if row["code_0"]
        ]
    except ValueError as error:
        raise DataError(f"{path} does not hold codes as `edgecls encode` writes them.") from error
