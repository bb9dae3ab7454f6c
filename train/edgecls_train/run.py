"""The run folder: what training leaves, and all that export needs."""

import csv
import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from edgecls.errors import EdgeclsError, ModelError
from edgecls.files import atomic_write, cache_folder, write_file
from edgecls.manifest import InputSpec, check_version
from edgecls_train.backend import keras
from edgecls_train.examples import Examples
from edgecls_train.fitting import History

FORMAT_VERSION = 1
RUNS_FOLDER = Path("runs")
RECORD = "run.json"  # written last: a folder without it is not a finished run
KEPT_TRAINING_PICTURES = 2000


@dataclass(frozen=True)
class Run:
    folder: Path
    task: str
    architecture: str
    parameters: int
    labels: list[str]
    input: InputSpec
    normalization: str
    metrics: dict[str, float]
    settings: dict[str, Any]
    recipe: dict[str, Any]
    provenance: dict[str, Any]

    def load_model(self) -> keras.Model:
        """The Keras model. It takes float32 pixels from 0 to 255."""
        with _reading(self.folder / "model.keras") as path:
            return keras.saving.load_model(path, compile=False, safe_mode=True)

    def load_examples(self, split: str) -> Examples:
        """The "validation" pictures, or a class-balanced sample of the "training" ones."""
        with _reading(self.folder / "pictures.npz") as path, np.load(path) as stored:
            return Examples.of(stored[f"{split}_pixels"], stored[f"{split}_targets"])

    def save(
        self, model: keras.Model, history: History, training: Examples, validation: Examples
    ) -> None:
        # A copy that was never compiled, so the file holds no optimizer and no loss of ours.
        keras.Model(model.input, model.output, name=model.name).save(self.folder / "model.keras")
        sample = training.balanced_sample(KEPT_TRAINING_PICTURES, self.settings["seed"])
        with atomic_write(self.folder / "pictures.npz") as file:
            np.savez(
                file,
                training_pixels=sample.pixels(),
                training_targets=sample.targets,
                validation_pixels=validation.pixels(),
                validation_targets=validation.targets,
            )
        table = io.StringIO()
        writer = csv.DictWriter(table, history[0] if history else ["epoch"])
        writer.writeheader()
        writer.writerows(history)
        write_file(self.folder / "history.csv", table.getvalue())

        record = {"format_version": FORMAT_VERSION, **asdict(self)}
        del record["folder"]
        write_file(self.folder / RECORD, json.dumps(record, indent=2, default=os.fspath) + "\n")
        with suppress(OSError):  # a home that cannot be written only loses this shortcut
            _last_run_note().parent.mkdir(parents=True, exist_ok=True)
            write_file(_last_run_note(), os.fsencode(self.folder.resolve()))


def open_run(folder: str | os.PathLike[str] | None = None) -> Run:
    """Open a run folder: by default the newest that was trained from this directory."""
    folder = _newest_run() if folder is None else Path(folder)
    if not (folder / RECORD).is_file():
        state = "is not a finished run" if folder.exists() else "does not exist"
        raise ModelError(f"{folder} {state}. Give a folder that `edgecls train` wrote.")
    with _reading(folder / RECORD) as path:
        record = dict(json.loads(path.read_bytes()))
        check_version(record.pop("format_version", None), FORMAT_VERSION, str(path))
        return Run(folder, **{**record, "input": InputSpec(**record["input"])})


def unused_run_folder(name: str) -> Path:
    name = re.sub(r"[^\w.-]+", "-", name)
    numbered = (RUNS_FOLDER / (f"{name}-{n}" if n > 1 else name) for n in count(1))
    return next(path for path in numbered if not path.exists())


@contextmanager
def new_run_folder(out: str | os.PathLike[str] | None, name: str) -> Iterator[Path]:
    """Claim a folder that no other run has. It is given back if training fails."""
    folder = unused_run_folder(name) if out is None else Path(out)
    existed = folder.exists()
    claim = folder / ".training"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FileExistsError
        claim.touch(exist_ok=False)
    except FileExistsError as error:
        state = "holds an unfinished run" if claim.exists() else "is not empty"
        raise EdgeclsError(
            f"{folder} {state}, and a run never overwrites anything. Choose another --out."
        ) from error
    try:
        yield folder
    finally:
        claim.unlink()
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def _newest_run() -> Path:
    folders = list(RUNS_FOLDER.glob("*"))
    with suppress(OSError):
        folders.append(Path(os.fsdecode(_last_run_note().read_bytes())))
    finished = [folder for folder in folders if (folder / RECORD).is_file()]
    if not finished:
        raise ModelError("No run was trained here. Name a run folder, or run `edgecls train DATA`.")
    return max(finished, key=lambda folder: (folder / RECORD).stat().st_mtime_ns)


def _last_run_note() -> Path:
    """Where this directory's last run is noted, since --out may have put it anywhere."""
    return cache_folder() / "last-run" / hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:16]


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path} is missing or damaged. Restore it, or train again.") from error
