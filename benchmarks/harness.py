"""What the benchmarks share: the data, and the command line as a user runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import Any


def data_folder() -> Path:
    if "EDGECLS_DATA" not in os.environ:
        sys.exit("Set EDGECLS_DATA to the folder with weather/, catsdogs/ and mnist/.")
    return Path(os.environ["EDGECLS_DATA"])


def edgecls(*arguments: object) -> Any:
    """Run a command with --json, and return what it printed."""
    command = [sys.executable, "-m", "edgecls", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def train_and_export(data: Path, run: Path, *flags: object) -> float:
    """Returns the minutes that the two commands took."""
    start = perf_counter()
    edgecls("train", data, "--out", run, *flags)
    edgecls("export", run, "--int8")
    return (perf_counter() - start) / 60


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*headings: str) -> None:
    print_row(*headings)
    print_row(*["---"] * len(headings))
