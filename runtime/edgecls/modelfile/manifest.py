"""What a model says about itself."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from edgecls.modelfile.migrations import FORMAT_VERSION, migrated_manifest
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.records import RecordError, build
from edgecls.tasks import Task, stored_task, take_task

QUICK = "quick"  # the attached network that answers easy pictures, and passes the others on
GUESSING = "guessing"
NO_ESTIMATE = "no-estimate"  # of the accuracy on new pictures


@dataclass(frozen=True)
class ModelWarning:
    """Something that whoever uses the model should know."""

    kind: str  # for programs. `export` and `deploy` stop at `GUESSING`.
    message: str


def is_supported(metric: str, warnings: Iterable[ModelWarning]) -> bool:
    """False for a figure that is kept for comparing files, but would mislead a reader."""
    return "validation" not in metric or all(each.kind != NO_ESTIMATE for each in warnings)


@dataclass(frozen=True)
class AttachedNetwork:
    """Another network in the same file, stored as the attachment `NAME.FORMAT`."""

    input: InputSpec | None  # None if it takes another network's output, and not pixels
    outputs: list[str]
    # These two are empty for a part of the main network.
    architecture: str = ""
    work: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    task: Task
    architecture: str
    parameters: int
    input: InputSpec
    outputs: list[str]
    networks: dict[str, AttachedNetwork] = field(default_factory=dict)
    normalization: str
    precision: str
    operations: dict[str, int] = field(default_factory=dict)
    work: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    warnings: list[ModelWarning] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)

    def check(self) -> None:
        if not set(self.task.outputs) <= set(self.outputs):
            raise RecordError(f"has the outputs {self.outputs}, which do not suit {self.task.noun}")
        if (quick := self.networks.get(QUICK)) and not (
            quick.input
            and quick.input.channels == self.input.channels
            and quick.outputs == self.outputs
        ):
            raise RecordError("has a quick network that does not match its main network")

    def to_json(self) -> dict[str, Any]:
        rest = {name: value for name, value in asdict(self).items() if name != "task"}
        return {"format_version": FORMAT_VERSION, **stored_task(self.task), **rest}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        values = migrated_manifest(stored)
        return build(cls, values, task=take_task(values))
