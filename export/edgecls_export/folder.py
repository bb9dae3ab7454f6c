"""Moving verified files into the export folder, which never mixes the files of two models."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edgecls.display.numbers import listed
from edgecls.errors import EdgeclsError, ModelError
from edgecls.modelfile.container import read_model_file
from edgecls.modelfile.targets import TARGETS, VARIANTS
from edgecls.modelfile.variants import RANKING_FILE, UNFINISHED
from edgecls.system.files import write_file
from edgecls.system.records import build
from edgecls.system.terminal import say
from edgecls_export.micro.header import FIRST_LINE, identity_line
from edgecls_export.verification import Variant
from edgecls_train.run.locks import exclusive


@dataclass(frozen=True)
class Staging:
    """Where files wait until all are judged. An export that was cut short goes on from these."""

    folder: Path
    job: Any  # all that decides the files

    def recall(self, precision: str) -> list[Variant]:
        with suppress(OSError, ValueError, ModelError):
            job, stored = json.loads((self.folder / f"{precision}.json").read_bytes())
            if job == json.loads(json.dumps(self.job)):
                variants = [build(Variant, each) for each in stored]
                if all(read_model_file(self.folder / each.name).manifest for each in variants):
                    return variants
        return []

    def remember(self, precision: str, variants: list[Variant]) -> None:
        record = [self.job, [*map(asdict, variants)]]
        write_file(self.folder / f"{precision}.json", json.dumps(record))


@contextmanager
def locked(folder: Path) -> Iterator[Path]:
    """Have `folder` to ourselves, with a place in it for `Staging`."""
    staging = folder / ".staging"
    with exclusive(staging, "exporting to"):
        finished = False
        try:
            yield staging
            finished = True
        finally:
            if finished or not any(staging.glob("*.json")):  # which are what can be resumed
                shutil.rmtree(staging, ignore_errors=True)


def other_models_files(folder: Path, provenance: dict[str, Any], may_replace: bool) -> list[Path]:
    found = []
    for path in (path for name in VARIANTS if (path := folder / name).exists()):
        try:
            if not (manifest := read_model_file(path).manifest):
                raise ModelError(f"{path} is from another tool.")
        except ModelError as error:
            raise ModelError(
                f"{error} Export will not replace it: move it, or set --out."
            ) from error
        if any(manifest.provenance.get(key) != provenance.get(key) for key in ("run", "digest")):
            found.append(path)
    for path in (folder / each.header for each in TARGETS.values() if each.header):
        if _is_our_header(path) and identity_line(provenance).encode() not in path.read_bytes():
            found.append(path)
    if found and not may_replace:
        raise EdgeclsError(
            f"{folder} holds another model: {listed([path.name for path in found])}. "
            "Choose another --out, or add --replace to remove those files."
        )
    return found


def check_headers(folder: Path, formats: Iterable[str]) -> None:
    """`model.h` is also the usual name of one that the user made."""
    for name in filter(None, (TARGETS[each].header for each in formats)):
        if (folder / name).exists() and not _is_our_header(folder / name):
            raise EdgeclsError(
                f"{folder / name} is not from edgecls. Export will not replace it: move it, or "
                "set --out."
            )


def _is_our_header(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(FIRST_LINE.encode())


def _with_headers(names: Iterable[str]) -> list[str]:
    return [each for name in names for each in (name, VARIANTS[name].header) if each]


def publish(variants: list[Variant], staging: Path, folder: Path, others: list[Path]) -> None:
    passed = {variant.name: variant for variant in variants if not variant.faults}
    failed = [variant.name for variant in variants if variant.faults]
    if others and failed:
        for variant in passed.values():
            variant.faults.append("would replace another run's files")
        return
    # Copies first, so that a full disk strikes before anything has changed.
    new = _with_headers(passed)
    for name in new:
        write_file(staging / f"{name}.ready", (staging / name).read_bytes())
    (folder / UNFINISHED).touch()
    for name in [*_with_headers(failed), *(path.name for path in others)]:
        path = folder / name
        if name not in new and (path.exists() if name in VARIANTS else _is_our_header(path)):
            say(f"Removing {path}, which is out of date.")
            path.unlink()
    if others:
        (folder / RANKING_FILE).unlink(missing_ok=True)
    for name in new:
        (staging / f"{name}.ready").replace(folder / name)
    (folder / UNFINISHED).unlink()
