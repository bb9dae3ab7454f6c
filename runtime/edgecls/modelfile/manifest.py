"""What a model says about itself."""

from dataclasses import asdict, dataclass
from typing import Any

from edgecls.errors import ModelError
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.records import build

FORMAT_VERSION = 2
CLASSIFIER = "classification"
AUTOENCODER = "autoencoder"
FAULT = "fault"  # in `provenance`: why the model is of no use, if it is not


@dataclass(frozen=True)
class Manifest:
    task: str
    architecture: str
    parameters: int
    labels: list[str]
    input: InputSpec
    normalization: str
    precision: str
    operations: dict[str, int]
    work: dict[str, float]
    metrics: dict[str, float]
    provenance: dict[str, Any]
    threshold: float | None = None  # the anomaly score above which an autoencoder says so
    normal: str | None = None  # the one class that an autoencoder was trained on

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        values = dict(stored)
        version = check_version(values.pop("format_version", None), FORMAT_VERSION, "its manifest")
        if version == 1:
            values = {"threshold": None, "normal": None, **values}
        if isinstance(values.get("input"), dict):
            values["input"] = InputSpec.from_json(values["input"], version)
        manifest: Manifest = build(cls, values)
        for name, valid in {
            "task": manifest.task in (CLASSIFIER, AUTOENCODER),
            "labels": all(isinstance(label, str) for label in manifest.labels)
            and bool(manifest.labels) == (manifest.task == CLASSIFIER),
            "metrics": all(isinstance(value, int | float) for value in manifest.metrics.values()),
            "threshold": manifest.threshold is None or manifest.threshold > 0,
        }.items():
            if not valid:
                raise ModelError(f"its manifest has an unsupported {name}: {stored[name]!r}")
        return manifest


def check_version(version: object, newest: int, what: str) -> int:
    if not isinstance(version, int) or version < 1:
        raise ModelError(f"{what} has no valid format_version")
    if version > newest:
        raise ModelError(
            f"{what} has format version {version}, and this edgecls reads up to {newest}. "
            "Upgrade edgecls"
        )
    return version
