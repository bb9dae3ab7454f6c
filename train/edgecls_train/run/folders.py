"""Choosing, claiming and finding the folders of runs."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgecls.errors import EdgeclsError
from edgecls.system.files import cache_folder, unused_path, write_file
from edgecls.system.terminal import say
from edgecls_train.run.checkpoints import FOLDER, JOB, Checkpoints
from edgecls_train.run.locks import exclusive

RUNS_FOLDER = Path("runs")
RECORD = "run.json"  # written last: a folder without it is not a finished run


class HopelessError(EdgeclsError):
    """Training failed in a way that it would again, so there is nothing to resume."""


def unused_run_folder(name: str) -> Path:
    return unused_path(RUNS_FOLDER, re.sub(r"[^\w.-]+", "-", name), "")


def newest_finished() -> Path | None:
    return _newest(RECORD)


def newest_unfinished(data: list[str] | None) -> Path | None:
    """The last run from this directory that was cut short: on `data`, if that is given."""
    return _newest(f"{FOLDER}/{JOB}", data)


def resume_hint(folder: Path) -> str:
    return f"edgecls train --resume --out {shlex.quote(str(folder))}"


@contextmanager
def claimed(folder: Path, resume: bool) -> Iterator[Checkpoints]:
    """Hold a folder that no other run has. If training stops, only progress is left in it."""
    checkpoints, existed = Checkpoints(folder), folder.exists()
    unfinished = checkpoints.folder.is_dir() and not (folder / RECORD).exists()
    if existed and any(folder.iterdir()) and not (resume and unfinished):
        raise EdgeclsError(
            f"{folder} {'holds an unfinished run' if unfinished else 'is not empty'}, and a run "
            f"never overwrites anything. {'Add --resume, or c' if unfinished else 'C'}hoose "
            "another --out."
        )
    with exclusive(checkpoints.folder, "training in"):
        keep = False
        try:
            _note(folder, "started")
            yield checkpoints
            _note(folder, "finished")
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt | OSError | MemoryError)
            begun = (checkpoints.folder / JOB).exists() if stopped else checkpoints.has_progress
            if keep := begun and not isinstance(error, HopelessError):
                say(f"Training stopped. To continue from here, run: {resume_hint(folder)}")
            raise
        finally:
            if not keep:
                shutil.rmtree(checkpoints.folder, ignore_errors=True)
                if not existed and not any(folder.iterdir()):
                    folder.rmdir()


def _newest(mark: str, data: list[str] | None = None) -> Path | None:
    folders = list(RUNS_FOLDER.glob("*"))
    for note in _notes().glob("*"):
        folders.append(Path(os.fsdecode(note.read_bytes())))
    found = [
        folder
        for folder in folders
        if (folder / mark).is_file()
        and (folder / RECORD).exists() == (mark == RECORD)
        and (data is None or Checkpoints(folder).read_job().get("data") == data)
    ]
    return max(found, key=lambda folder: (folder / mark).stat().st_mtime_ns, default=None)


def _note(folder: Path, event: str) -> None:
    with suppress(OSError):  # a home that cannot be written only loses this shortcut
        _notes().mkdir(parents=True, exist_ok=True)
        write_file(_notes() / event, os.fsencode(folder.resolve()))


def _notes() -> Path:
    """Where this directory's last runs are noted, since --out may have put them anywhere."""
    return cache_folder() / "last-runs" / hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:16]
