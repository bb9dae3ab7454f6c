"""The run folder: what training leaves, and all that export needs."""

import csv
import io
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edgecls.datasets.arrays.numpy_files import mapped_npz
from edgecls.errors import DataError, ModelError
from edgecls.modelfile.foreign.others import other_folder
from edgecls.modelfile.manifest import GUESSING, QUICK, AttachedNetwork, ModelWarning
from edgecls.modelfile.migrations import FORMAT_VERSION, migrated_run
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.files import atomic_write, raise_if_disk_is_full, write_file
from edgecls.system.records import RecordError, build
from edgecls.system.zips import ZIP_DAMAGE
from edgecls.tasks import Task, stored_task, take_task
from edgecls.tasks.classification import UNFAMILIARITY
from edgecls_devices import Memory
from edgecls_train.backend import keras
from edgecls_train.data.examples import Digests, Examples
from edgecls_train.data.problem import Problem
from edgecls_train.data.splits import Past
from edgecls_train.fit.loop import History
from edgecls_train.rejection import Detector
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.run.folders import RECORD, newest_finished, resume_hint
from edgecls_train.tasks import Answers, training_for
from edgecls_train.tasks.training import COMPARED

KEPT_TRAINING_PICTURES = 2000
_PAST = "past.npz"


@dataclass(frozen=True, kw_only=True)
class Run:
    folder: Path
    task: Task
    architecture: str
    parameters: int
    input: InputSpec
    normalization: str
    quick: AttachedNetwork | None  # the fields above are then of the main network
    memory: Memory | None  # of the microcontroller that it was trained for
    metrics: dict[str, float]
    warnings: list[ModelWarning]
    noise: float  # the sigma that a denoiser learned to remove, or 0
    light: float  # how much the light was varied in training
    fast: bool  # it is only a check that training runs
    settings: dict[str, Any]  # `--from` reads these, so renaming a setting needs a migration
    recipe: dict[str, Any]
    provenance: dict[str, Any]

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @property
    def fault(self) -> str | None:
        """Why the model is of no use, if it is not."""
        return next((each.message for each in self.warnings if each.kind == GUESSING), None)

    @property
    def about(self) -> str:
        main = f"{self.architecture}, {self.input}, {self.parameters:,} parameters"
        quick = self.quick
        return f"{main}, behind a quick {quick.architecture}, {quick.input}" if quick else main

    @property
    def quick_part(self) -> "Run | None":
        """The quick network, whose model, detector and pictures are in a folder of their own."""
        if not self.quick or not self.quick.input:
            return None
        folder, name, spec = self.folder / QUICK, self.quick.architecture, self.quick.input
        return replace(self, folder=folder, architecture=name, input=spec, quick=None)

    def figures(self) -> Iterator[str]:
        return training_for(self.task).figures(self.metrics, self.warnings)

    def comparison(self) -> Iterator[str]:
        """With the run that it started from, if any."""
        prefix = f"{COMPARED}_"
        if own := {n.removeprefix(prefix): v for n, v in self.metrics.items() if prefix in n}:
            yield from training_for(self.task).describe_comparison(own)

    def load_detector(self) -> Detector | None:
        if UNFAMILIARITY not in self.task.outputs:
            return None
        with _reading(self.folder / "rejection.npz") as path, np.load(path) as stored:
            return Detector(**dict(stored) | {"taps": stored["taps"].tolist()})

    def load_model(self) -> keras.Model:
        """The Keras model. It takes float32 pixels from 0 to 255."""
        with _reading(self.folder / "model.keras") as path:
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():  # Keras would read the weights unchecked
                    raise ValueError(damaged)
            return keras.saving.load_model(path, compile=False, safe_mode=True)

    def load_examples(self, split: str) -> Examples:
        """The "validation" pictures, or a class-balanced sample of the "training" ones."""
        with _reading(self.folder / "pictures.npz") as path:
            stored = mapped_npz(path, lambda name: name.startswith(split))
            return Examples.of(stored[f"{split}_pixels"], stored[f"{split}_targets"])

    def load_past(self) -> Past:
        held, path = self.load_examples("validation").digests(), self.folder / _PAST
        if path.exists():
            with _reading(path), np.load(path) as stored:
                judged, *answers = (stored[n].tolist() for n in ("judged", "guesses", "scores"))
                by_digest = dict(zip(judged, zip(*answers, strict=True), strict=True))
                return Past(self.input, stored["learned"], held, by_digest)
        # Formats 1 and 2 have only the training pictures that they keep for export.
        kept = self.load_examples("training")
        return Past(
            self.input, kept.digests() if len(kept) < KEPT_TRAINING_PICTURES else None, held
        )

    def save_past(self, learned: Digests, held_out: Answers | None) -> None:
        """`learned` has every picture that its weights have learned from, in any run."""
        held_out = held_out if self.task.scores_classes else None
        values = held_out.values if held_out else np.empty((0, 1))
        with atomic_write(self.folder / _PAST) as file:
            np.savez(
                file,
                learned=np.unique(learned),
                judged=held_out.examples.digests() if held_out else [],
                guesses=np.array(self.labels, str)[values.argmax(axis=1)],
                scores=values.max(axis=1),
            )

    def save_network(
        self,
        model: keras.Model,
        detector: Detector | None,
        problem: Problem,
        seed: int,
        scratch: Path,
    ) -> None:
        self.folder.mkdir(exist_ok=True)
        if detector:
            with atomic_write(self.folder / "rejection.npz") as file:
                np.savez(file, **asdict(detector))
        with tempfile.TemporaryDirectory(dir=scratch) as staging:
            # A copy that was never compiled, so the file holds no optimizer and no loss of ours.
            path = Path(staging, "model.keras")
            keras.Model(model.input, model.output, name=model.name).save(path)
            write_file(self.folder / path.name, path.read_bytes())
        layers: list[str] = []
        model.summary(line_length=100, print_fn=lambda text, **_: layers.append(text))
        write_file(self.folder / "layers.txt", "".join(layers))
        sample = problem.training.balanced_sample(KEPT_TRAINING_PICTURES, seed)
        _write_pictures(
            self.folder / "pictures.npz", training=sample, validation=problem.validation
        )

    def save(self, history: History) -> None:
        """After its networks, since this finishes the run."""
        table = io.StringIO()
        writer = csv.DictWriter(table, history[0] if history else ["epoch"])
        writer.writeheader()
        writer.writerows(history)
        write_file(self.folder / "history.csv", table.getvalue())

        rest = {n: value for n, value in asdict(self).items() if n not in ("folder", "task")}
        record = {"format_version": FORMAT_VERSION, **stored_task(self.task), **rest}
        write_file(self.folder / RECORD, json.dumps(record, indent=2, default=os.fspath) + "\n")


def open_run(folder: str | os.PathLike[str] | None = None) -> Run:
    """Open a run folder: by default the newest that was trained from this directory."""
    folder = newest_finished() if folder is None else Path(folder)
    if folder is None:
        raise ModelError("No run was trained here. Name a run folder, or run `edgecls train DATA`.")
    if not (folder / RECORD).is_file():
        if Checkpoints(folder).folder.exists():
            raise ModelError(f"{folder} is not a finished run. Finish it: {resume_hint(folder)}")
        if reason := other_folder(folder):
            raise ModelError(f"Cannot load {folder}: {reason}.")
        state = "is not a finished run" if folder.exists() else "does not exist"
        raise ModelError(f"{folder} {state}. Give a folder that `edgecls train` wrote.")
    with _reading(folder / RECORD) as path:
        stored = dict(json.loads(path.read_bytes()))
    try:
        record = migrated_run(stored)
        return build(Run, record, folder=folder, task=take_task(record))
    except RecordError as error:
        raise ModelError(f"{path} {error}.") from error


def _write_pictures(path: Path, **splits: Examples) -> None:
    """As `np.savez` would, but without gathering the pixels in memory."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, examples in splits.items():
            with archive.open(f"{name}_targets.npy", "w") as member:
                np.save(member, examples.targets)
            with archive.open(f"{name}_pixels.npy", "w", force_zip64=True) as member:
                shape = (len(examples), *examples.store.shape[1:])
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for batch in examples.batches(64):
                    member.write(batch.pixels().tobytes())


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (*ZIP_DAMAGE, DataError, KeyError, TypeError) as error:
        raise_if_disk_is_full(error)
        raise ModelError(f"{path} is missing or damaged. Restore it, or train again.") from error
