"""What a model says about itself."""

from dataclasses import asdict, dataclass, fields
from types import GenericAlias
from typing import Any, get_args

from edgecls.errors import ModelError

FORMAT_VERSION = 2
CLASSIFIER = "classification"
AUTOENCODER = "autoencoder"
FAULT = "fault"  # in `provenance`: why the model is of no use, if it is not
RESIZE_RULE = "stretch-bicubic"
MAX_SIDE = 2048
ROTATIONS = (0, 90, 180, 270)

Crop = tuple[float, float, float, float]


@dataclass(frozen=True)
class InputSpec:
    """The uint8 pixels that a model takes, and the rule that makes them from a picture."""

    height: int
    width: int
    channels: int
    resize: str = RESIZE_RULE
    rotate: int = 0  # degrees clockwise
    crop: Crop | None = None  # left, top, width and height, as fractions of the rotated picture

    @classmethod
    def from_json(cls, stored: dict[str, Any], version: int) -> "InputSpec":
        values = {"rotate": 0, "crop": None, **stored} if version == 1 else dict(stored)
        if isinstance(values.get("crop"), list):
            values["crop"] = tuple(values["crop"])
        spec: InputSpec = _build(cls, values)
        if not (
            spec.resize == RESIZE_RULE
            and spec.channels in (1, 3)
            and all(0 < side <= MAX_SIDE for side in spec.shape)
            and spec.rotate in ROTATIONS
            and (spec.crop is None or is_crop(spec.crop))
        ):
            raise ModelError(f"its manifest has an unsupported input: {stored!r}")
        return spec

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def whole(self) -> bool:
        """Whether the model sees all of a picture, as it stands."""
        return not (self.crop or self.rotate)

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
        manifest: Manifest = _build(cls, values)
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


def is_crop(crop: tuple[Any, ...]) -> bool:
    if len(crop) != 4 or not all(isinstance(each, int | float) for each in crop):
        return False
    return all(
        start >= 0 and size > 0 and start + size <= 1 + 1e-9
        for start, size in (crop[::2], crop[1::2])
    )


def check_version(version: object, newest: int, what: str) -> int:
    if not isinstance(version, int) or version < 1:
        raise ModelError(f"{what} has no valid format_version")
    if version > newest:
        raise ModelError(
            f"{what} has format version {version}, and this edgecls reads up to {newest}. "
            "Upgrade edgecls"
        )
    return version


def _build(cls: Any, values: dict[str, Any]) -> Any:
    """Make a dataclass from exactly its fields: a default would be a guess."""
    types = {field.name: _classes(field.type) for field in fields(cls)}
    if unknown := values.keys() - types.keys():
        raise ModelError(f"its manifest has the unknown field {min(unknown)!r}")
    for name, expected in types.items():
        value = values.get(name)
        if name not in values or isinstance(value, bool) or not isinstance(value, expected):
            raise ModelError(f"its manifest's field {name!r} is missing or of the wrong type")
    return cls(**values)


def _classes(annotation: Any) -> Any:
    if isinstance(annotation, GenericAlias):
        return annotation.__origin__
    return tuple(map(_classes, get_args(annotation))) or annotation
