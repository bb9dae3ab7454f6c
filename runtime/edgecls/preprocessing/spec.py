"""The pixels that a model takes."""

from dataclasses import dataclass
from typing import Any

from edgecls.errors import ModelError
from edgecls.system.records import build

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
        spec: InputSpec = build(cls, values)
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


def is_crop(crop: tuple[Any, ...]) -> bool:
    if len(crop) != 4 or not all(isinstance(each, int | float) for each in crop):
        return False
    return all(
        start >= 0 and size > 0 and start + size <= 1 + 1e-9
        for start, size in (crop[::2], crop[1::2])
    )
