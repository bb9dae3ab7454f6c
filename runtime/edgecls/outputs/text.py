"""Printing `predict`'s answers: as lines, JSON or CSV."""

import csv
import sys
from collections.abc import Callable
from typing import Any

import click

from edgecls.display import printing

Record = dict[str, Any]
Writer = Callable[[Record], None]


def print_line(record: Record) -> None:
    name = record["input"] + (f" #{record['frame']}" if "frame" in record else "")
    if "error" in record:
        where = f"{name}: " if "frame" in record else ""
        click.echo(printing.printable(where + record["error"]), err=True)
        return
    if "mse" in record:
        answer = f"score {record['score']:.3g}, mse {record['mse']:.5f}"
        answer = f"{record['label']} ({answer})" if record["label"] else answer
    else:
        answer = ", ".join(f"{each['label']} {each['score']:.1%}" for each in record["top"])
        answer = answer if record["label"] else f"unsure ({answer})"
    printing.print_result(printing.printable(f"{name}: {answer}"))


def csv_writer(ranks: int, streams: bool) -> Writer:
    """`ranks` is 0 for an autoencoder."""
    runners_up = [f"{name}_{n}" for n in range(2, ranks + 1) for name in ("label", "score")]
    answers = (
        ["label", "score", *runners_up, "error"] if ranks else ["mse", "error", "label", "score"]
    )
    columns = ["input", *answers, *["frame", "seconds"] * streams]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)

    def write(record: Record) -> None:
        cells = dict(record)
        for rank, each in enumerate(record.get("top", ()), 1):
            cells |= {f"label_{rank}": each["label"], f"score_{rank}": each["score"]}
        writer.writerow(printing.spreadsheet_text(cells.get(column)) for column in columns)
        sys.stdout.flush()

    return write
