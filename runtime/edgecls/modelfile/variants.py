"""An export folder: the same model in several precisions and formats."""

import json
from pathlib import Path

from edgecls.engines import ENGINES
from edgecls.errors import ModelError
from edgecls.modelfile.container import ModelFile, read_model_file
from edgecls.modelfile.targets import USUAL_VARIANTS, VARIANTS
from edgecls.system.files import write_file
from edgecls.system.machine import cpu_name

RANKING_FILE = "fastest.json"
UNFINISHED = ".unfinished"  # present while export moves its files in

Ranking = list[tuple[str, str, int, float]]  # of file name, engine, threads and inference ms


def find_variants(folder: Path) -> list[Path]:
    """The model files of an export folder, or of a run's, in order of preference.

    A microcontroller's file may do less than the others, so it counts only where it is alone.
    """
    for place in (folder, folder / "export"):
        if (place / UNFINISHED).exists():
            raise ModelError(f"{place} is being exported, or that was cut short. Export it again.")
        if found := [place / name for name in VARIANTS if (place / name).is_file()]:
            return [path for path in found if path.name in USUAL_VARIANTS] or found
    from edgecls.modelfile.foreign.others import other_folder

    if reason := other_folder(folder):
        raise ModelError(f"Cannot load {folder}: {reason}.")
    raise ModelError(
        f"{folder} holds no exported model, such as {next(iter(VARIANTS))}. "
        f"Give a model file or, if it is a finished run, first run: edgecls export {folder} --int8"
    )


def runnable_variants(folder: Path, engine: str | None) -> list[tuple[Path, str]]:
    """Each file whose engine is installed, and is `engine` if that is given."""
    pairs = [(path, VARIANTS[path.name].engine) for path in find_variants(folder)]
    return [(path, by) for path, by in pairs if ENGINES[by].installed and engine in (None, by)]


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
    likely = [path for path in found if VARIANTS[path.name].engine == engine]
    return (likely or found)[0], engine, threads


def read_chosen(model: Path, engine: str | None = None) -> ModelFile:
    """A model file, or the one that a folder stands for."""
    return read_model_file(choose_variant(model, engine)[0] if model.is_dir() else model)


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
            cpu: [(name, by, max(1, n), float(ms)) for name, by, n, ms in rows if name in VARIANTS]
            for cpu, rows in stored.items()
        }
    except (ValueError, AttributeError, TypeError) as error:
        raise ModelError(f"{path} is damaged. Delete it: it only records timings.") from error
