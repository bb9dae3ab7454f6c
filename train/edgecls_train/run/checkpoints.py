"""What an unfinished run keeps, so that `--resume` can go on from its last epoch or search step.

A resumed run takes the same path as the first, and each stage that has a saved state starts there.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgecls.arrays import Array
from edgecls.errors import ModelError
from edgecls.system.files import atomic_write, write_file
from edgecls.system.zips import ZIP_DAMAGE

FOLDER = ".training"
JOB = "job.json"


@dataclass(frozen=True)
class Stage:
    """One piece of work. Without a `path`, nothing is kept."""

    title: str = "Training"
    path: Path | None = None

    def load(self) -> dict[str, Array]:
        if not self.path or not self.path.exists():
            return {}
        try:
            with np.load(self.path) as stored:
                return dict(stored)
        except ZIP_DAMAGE as error:
            raise ModelError(f"{self.path} is damaged. Delete it to redo {self.title}.") from error

    def save(self, arrays: dict[str, Any]) -> None:
        if self.path:
            with atomic_write(self.path) as file:
                np.savez(file, **arrays)


@dataclass(frozen=True)
class Checkpoints:
    run_folder: Path

    @property
    def folder(self) -> Path:
        return self.run_folder / FOLDER

    @property
    def has_progress(self) -> bool:
        return any(self.folder.glob("*.npz"))

    def stage(self, title: str) -> Stage:
        return Stage(title, self.folder / f"{hashlib.sha256(title.encode()).hexdigest()[:12]}.npz")

    def read_job(self) -> dict[str, Any]:
        """The data and settings that the run began with, or nothing if it had not got that far."""
        path = self.folder / JOB
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise ModelError(f"{path} is damaged. Train again, into another --out.") from error

    def write_job(self, job: dict[str, Any]) -> None:
        write_file(self.folder / JOB, json.dumps(job, default=os.fspath))
