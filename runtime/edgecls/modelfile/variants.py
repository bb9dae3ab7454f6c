"""An export folder: the same model in several precisions and formats."""

import json
from pathlib import Path

from edgecls.engines import ENGINES, installed_engines
from edgecls.errors import ModelError
from edgecls.system.files import write_file
from edgecls.system.machine import cpu_name

FORMATS = ("tflite", "onnx")
PRECISIONS = ("int8", "fp32", "fp16")
RANKING_FILE = "fastest.json"
UNFINISHED = ".unfinished"  # present while export moves its files in

Ranking = list[tuple[str, str, int, float]]  # of file name, engine, threads and inference ms


def variant_name(precision: str, file_format: str) -> str:
    return f"model.{precision}.{file_format}"


VARIANT_NAMES = [variant_name(p, f) for p in PRECISIONS for f in FORMATS]


def find_variants(folder: Path) -> list[Path]:
    """The model files of an export folder, or of a run's, in order of preference."""
    for place in (folder, folder / "export"):
        if (place / UNFINISHED).exists():
            raise ModelError(f"{place} is being exported, or that was cut short. Export it again.")
        if found := [place / name for name in VARIANT_NAMES if (place / name).is_file()]:
            return found
    raise ModelError(
        f"{folder} holds no exported model, such as {VARIANT_NAMES[0]}. "
        "Give a model file, or a folder that `edgecls export` wrote."
    )


def runnable_variants(folder: Path, engine: str | None) -> list[tuple[Path, str]]:
    return [
        (path, each.name)
        for path in find_variants(folder)
        for each in installed_engines(path.suffix[1:])
        if engine in (None, each.name)
    ]


def choose_variant(
    folder: Path, engine: str | None = None, threads: int | None = None
) -> tuple[Path, str | None, int | None]:
    """The file, engine and threads that a folder stands for, in every command.

    That is what `bench --store` found fastest on this CPU, else the first that can run.
    """
    found = find_variants(folder)
    usable = runnable_variants(folder, engine)
    for name, by, count, _ in _rankings(found[0].parent).get(cpu_name(), ()):
        if (found[0].with_name(name), by) in usable and threads in (None, count):
            return found[0].with_name(name), by, count
    if usable:
        return *usable[0], threads
    # Nothing can run. Loading the likeliest file says what is missing.
    formats = ENGINES[engine].formats if engine in ENGINES else FORMATS
    return next((path for path in found if path.suffix[1:] in formats), found[0]), engine, threads


def store_ranking(folder: Path, measured: Ranking) -> None:
    """Add these timings to those recorded for this CPU."""
    try:
        rankings = _rankings(folder)
    except ModelError:
        rankings = {}  # it only held timings
    newest = {row[:3]: row for row in [*rankings.get(cpu_name(), ()), *measured]}
    rankings[cpu_name()] = sorted(newest.values(), key=lambda row: row[3])
    write_file(folder / RANKING_FILE, json.dumps(rankings) + "\n")


def _rankings(folder: Path) -> dict[str, Ranking]:
    path = folder / RANKING_FILE
    try:
        stored = json.loads(path.read_bytes()) if path.exists() else {}
        return {
            cpu: [
                (name, by, max(1, n), float(ms))
                for name, by, n, ms in rows
                if name in VARIANT_NAMES
            ]
            for cpu, rows in stored.items()
        }
    except (ValueError, AttributeError, TypeError) as error:
        raise ModelError(f"{path} is damaged. Delete it: it only records timings.") from error
