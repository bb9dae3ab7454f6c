"""What a model says about itself."""

from dataclasses import asdict, dataclass, fields
from typing import Any, get_origin

from edgecls.errors import ModelError

FORMAT_VERSION = 1
CLASSIFIER = "classification"
AUTOENCODER = "autoencoder"
RESIZE_RULE = "stretch-bicubic"
MAX_SIDE = 2048


@dataclass(frozen=True)
class InputSpec:
    """The uint8 pixels that a model takes, and the rule that makes them from a picture."""

    height: int
    width: int
    channels: int
    resize: str = RESIZE_RULE

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def __str__(self) -> str:
        return f"{self.width}×{self.height}×{self.channels}"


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

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        values = dict(stored)
        check_version(values.pop("format_version", None), FORMAT_VERSION, "its manifest")
        if isinstance(values.get("input"), dict):
            values["input"] = _build(InputSpec, values["input"])
        manifest: Manifest = _build(cls, values)
        spec = manifest.input
        for name, valid in {
            "task": manifest.task in (CLASSIFIER, AUTOENCODER),
            "labels": all(isinstance(label, str) for label in manifest.labels),
            "input": spec.resize == RESIZE_RULE
            and spec.channels in (1, 3)
            and all(0 < side <= MAX_SIDE for side in spec.shape),
        }.items():
            if not valid:
                raise ModelError(f"its manifest has an unsupported {name}: {stored[name]!r}")
        return manifest


def check_version(version: object, newest: int, what: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise ModelError(f"{what} has no valid format_version")
    if version > newest:
        raise ModelError(
            f"{what} has format version {version}, and this edgecls reads up to {newest}. "
            "Upgrade edgecls"
        )


def _build(cls: Any, values: dict[str, Any]) -> Any:
    """Make a dataclass from exactly its fields: a default would be a guess."""
    types: dict[str, Any] = {f.name: get_origin(f.type) or f.type for f in fields(cls)}
    if unknown := values.keys() - types.keys():
        raise ModelError(f"its manifest has the unknown field {min(unknown)!r}")
    for name, expected in types.items():
        if not isinstance(values.get(name), expected):
            raise ModelError(f"its manifest's field {name!r} is missing or of the wrong type")
    return cls(**values)
