import csv
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgecls.cli import emulated, options, output

if TYPE_CHECKING:
    from edgecls.results import Prediction, Reconstruction, Unreadable

Record = dict[str, Any]


@click.command("predict")
@options.model
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path())
@click.option("--top", type=click.IntRange(min=1), help="Labels to list [1; 5 in JSON].")
@click.option(
    "--min-score", type=click.FloatRange(0, 1), default=0.0, help="Give no label under this score."
)
@options.threads
@options.engine
@emulated.device
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def command(
    model: Path,
    inputs: tuple[str, ...],
    top: int | None,
    min_score: float,
    threads: int | None,
    engine: str | None,
    device: str | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Label pictures: files, folders, or - for one on stdin.

    MODEL is a model file or an export folder. A bad picture is reported, the rest go on, and the
    exit status is 1. An autoencoder gives each picture's reconstruction error.

    \b
    Example:
      edgecls predict model.int8.tflite photo.jpg
      edgecls predict model.int8.tflite photos/ --csv > labels.csv
    """
    from edgecls.datasets.folders import expand_folders
    from edgecls.model import load
    from edgecls.pictures import MAX_BYTES

    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    emulated.continue_on(device)
    loaded = load(model, threads, engine)
    names = expand_folders(inputs)
    sources = [sys.stdin.buffer.read(MAX_BYTES + 1) if name == "-" else name for name in names]
    top = top or (5 if as_json else 1)
    write: Callable[[Record], None] = output.print_json if as_json else _print_line
    if as_csv:
        write = _csv_writer(min(top, len(loaded.labels)))
    failed = False
    for name, result in zip(names, loaded.predict_many(sources), strict=True):
        failed |= bool(result.error)
        write({"input": name, **_record(result, top, min_score)})
    if failed:
        raise click.exceptions.Exit(1)


def _record(result: "Prediction | Reconstruction | Unreadable", top: int, least: float) -> Record:
    from edgecls.results import Reconstruction, Unreadable

    if isinstance(result, Unreadable):
        return {"error": result.error}
    if isinstance(result, Reconstruction):
        return {"mse": round(result.mse, 8)}
    return {
        "label": result.label if result.score >= least else None,
        "score": round(result.score, 6),
        "top": [{"label": label, "score": round(score, 6)} for label, score in result.top(top)],
    }


def _print_line(record: Record) -> None:
    if "error" in record:
        click.echo(output.printable(record["error"]), err=True)
        return
    if "mse" in record:
        answer = f"mse {record['mse']:.5f}"
    else:
        answer = ", ".join(f"{each['label']} {each['score']:.1%}" for each in record["top"])
        answer = answer if record["label"] else f"unsure ({answer})"
    click.echo(output.printable(f"{record['input']}: {answer}"))


def _csv_writer(ranks: int) -> Callable[[Record], None]:
    runners_up = [f"{name}_{n}" for n in range(2, ranks + 1) for name in ("label", "score")]
    columns = ["input", *(["label", "score", *runners_up] if ranks else ["mse"]), "error"]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)

    def write(record: Record) -> None:
        for rank, each in enumerate(record.get("top", ()), 1):
            record |= {f"label_{rank}": each["label"], f"score_{rank}": each["score"]}
        writer.writerow(_as_text(record.get(column)) for column in columns)

    return write


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = output.printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and text != "-" else text
