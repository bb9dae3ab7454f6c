"""What a run was started with. A resumed run must have the same, or its saved steps are wrong."""

import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import edgecls
from edgecls.datasets.quality.survey import Survey
from edgecls.display.numbers import listed
from edgecls.errors import DataError, OptionError
from edgecls_train.data.problem import Problem
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.settings import Settings


@dataclass
class Job:
    """Each fact is stored once it is known, and is compared if it was stored before."""

    checkpoints: Checkpoints
    facts: dict[str, Any]

    def start(self, data: Sequence[str], settings: Settings) -> None:
        self.facts |= {"data": data, "settings": asdict(settings), "by": edgecls.__version__}
        if "pictures" not in self.facts:  # else other data might replace what it was started with
            self.checkpoints.write_job(self.facts)

    def check_pictures(self, seen: Survey) -> None:
        self._check("pictures", seen.digest, self._changed(listed(self.facts["data"])))

    def check_problem(self, problem: Problem) -> None:
        split = zlib.crc32(problem.training.scenes.tobytes() + problem.training.rows.tobytes())
        regrouped = (
            f"The images are now grouped differently from when {self.checkpoints.run_folder} was "
            "started: their names, or the cached weights, have changed. Train again without "
            "--resume."
        )
        self._check("split", split, regrouped)
        others = zlib.crc32(repr([*map(str, problem.unlabelled)]).encode())
        self._check("unlabelled", others, self._changed(self.facts["settings"]["unlabelled"]))

    def _check(self, name: str, digest: object, complaint: str) -> None:
        if self.facts.setdefault(name, digest) != digest:
            raise DataError(complaint)
        self.checkpoints.write_job(self.facts)

    def _changed(self, place: str) -> str:
        return (
            f"The images in {place} have changed since {self.checkpoints.run_folder} was started. "
            "Put them back, or train again without --resume."
        )


def resumed_options(folder: Path, facts: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Those that the run was started with. Any that are `given` again must be the same."""
    if (version := facts["by"]) != edgecls.__version__:
        raise OptionError(
            f"{folder} was started by edgecls {version}. Train again without --resume."
        )
    stored = facts["settings"]
    Settings(**stored | given)  # which names any that is unknown, or out of its range
    for name, value in json.loads(json.dumps(given, default=os.fspath)).items():
        if value != stored[name]:
            raise OptionError(
                f"The run was started with --{name.replace('_', '-')} {stored[name]}, not {value}. "
                "--resume needs no other flags."
            )
    return stored | given
