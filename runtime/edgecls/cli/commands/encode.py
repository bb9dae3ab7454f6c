import csv
import io
from pathlib import Path

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.errors import require_extra
from edgecls.system.terminal import say


@click.command("encode")
@options.model
@options.inputs
@click.option(
    "--out",
    type=options.path,
    metavar="FILE",
    help="Write to this .npy or .csv file (default: print CSV).",
)
@click.option(
    "--plot",
    type=options.path,
    metavar="FILE",
    help="Save a 2D map of the images, coloured by label, as .png or .svg.",
)
@options.split
@options.columns
@options.threads
@options.engine
def command(
    model: Path,
    inputs: tuple[str, ...],
    out: Path | None,
    plot: Path | None,
    split: str | None,
    threads: int | None,
    engine: str | None,
    **columns: str | None,
) -> None:
    """Turn each image into a row of numbers (an embedding).

    A classifier gives its features, and an autoencoder gives its code. Similar images get similar
    numbers. INPUT is an image, a folder or a data set. An unreadable image gets a row of NaN, and
    the exit status is then 1.

    \b
    Example:
      edgecls encode model.int8.tflite photos/ --out codes.npy --plot codes.png
    """
    import numpy as np

    from edgecls.cli.inputs import for_each, read_inputs
    from edgecls.datasets.dataset import Wanted
    from edgecls.model import load
    from edgecls.system.files import atomic_write, write_file

    options.check_output(out, "--out", ".npy", ".csv")
    options.check_output(plot, "--plot", ".png", ".svg")
    if plot:
        require_extra("plot", "--plot", "matplotlib")
    loaded = load(model, threads, engine)
    size, given = loaded.code_size, read_inputs(inputs, Wanted(split, **columns))
    codes = np.full((len(given), size), np.nan, np.float32)
    for row, (_, code) in enumerate(for_each(loaded.encode, given, "Encoding", loaded.workers)):
        codes[row] = np.nan if code is None else code

    if out and out.suffix == ".npy":
        with atomic_write(out) as file:
            np.save(file, codes)
    elif out or not plot:
        table = io.StringIO()
        writer = csv.writer(table, lineterminator="\n")
        writer.writerow(["input", "label", *(f"code_{number}" for number in range(size))])
        for each, values in zip(given, codes.tolist(), strict=True):
            names = map(printing.spreadsheet_text, (each.name, each.label))
            writer.writerow([*names, *(f"{value:.7g}" for value in values)])
        write_file(out, table.getvalue()) if out else click.echo(table.getvalue(), nl=False)
    readable = ~np.isnan(codes[:, 0])
    if plot and readable.any():
        from edgecls.display.plots import plot_codes

        plot_codes(codes[readable], np.array([each.label for each in given])[readable], plot)
    if out:
        say(f"{out}: {len(codes):,} codes of {size} numbers")
    if out and "reconstruct" in loaded.task.options:
        printing.print_next("reconstruct", model, out, "--out", "rebuilt")
    if not readable.all():
        raise click.exceptions.Exit(1)
