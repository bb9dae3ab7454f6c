"""An export folder: the same model in several precisions and formats."""

import json
from collections.abc import Sequence
from pathlib import Path

from edgecls.engines import ENGINES, installed_engines
from edgecls.errors import ModelError
from edgecls.files import write_file
from edgecls.machine import cpu_name

FORMATS = ("tflite", "onnx")
PRECISIONS = ("int8", "fp32", "fp16")
RANKING_FILE = "fastest.json"


def variant_name(precision: str, file_format: str) -> str:
    return f"model.{precision}.{file_format}"


VARIANT_NAMES = [variant_name(p, f) for p in PRECISIONS for f in FORMATS]


def find_variants(folder: Path) -> list[Path]:
    """The model files of an export folder, or of a run's, in order of preference."""
    for place in (folder, folder / "export"):
        if found := [place / name for name in VARIANT_NAMES if (place / name).is_file()]:
            return found
    raise ModelError(
        f"{folder} holds no exported model, such as {VARIANT_NAMES[0]}. "
        "Give a model file, or a folder that `edgecls export` wrote."
    )


def choose_variant(folder: Path, engine: str | None) -> tuple[Path, str | None]:
    """The file and engine measured fastest on this CPU, else the first that can run here."""
    found = find_variants(folder)
    usable = [(path, e.name) for path in found for e in installed_engines(path.suffix[1:])]
    measured = [(found[0].with_name(name), by) for name, by in _ranking(found[0].parent)]
    for choice in measured + usable:
        if choice in usable and engine in (None, choice[1]):
            return choice
    # Nothing can run. Loading the likeliest file says what is missing.
    formats = ENGINES[engine].formats if engine in ENGINES else FORMATS
    return next((path for path in found if path.suffix[1:] in formats), found[0]), engine


def store_ranking(folder: Path, fastest_first: Sequence[tuple[str, str]]) -> None:
    """Record the order in which (file name, engine) pairs ran on this CPU."""
    ranking = {"cpu": cpu_name(), "fastest_first": fastest_first}
    write_file(folder / RANKING_FILE, json.dumps(ranking) + "\n")


def _ranking(folder: Path) -> list[tuple[str, str]]:
    path = folder / RANKING_FILE
    if not path.exists():
        return []
    try:
        stored = json.loads(path.read_bytes())
        pairs = [(name, by) for name, by in stored["fastest_first"] if name in VARIANT_NAMES]
        return pairs if stored["cpu"] == cpu_name() else []
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is damaged. Delete it: it only records timings.") from error
