"""What a user can set for a run."""

import math
from dataclasses import dataclass

from edgecls.errors import OptionError
from edgecls.preprocessing.spec import MAX_SIDE, ROTATIONS, Crop

_RANGES = {
    "budget_ms": (0.001, 1e9),
    "effort": (1, 1000),
    "epochs": (1, 100_000),
    "batch_size": (1, 65_536),
    "learning_rate": (1e-9, 10),
    "seed": (0, 2**31 - 1),
    "zoom": (0, 0.9),
    "shear": (0, 60),
    "shift": (0, 0.5),
    "light": (0, 1),
    "code_size": (1, 8192),
    "noise": (0.001, 1),
    "false_alarms": (0.0001, 0.5),
}


@dataclass(frozen=True)
class Settings:
    """The flags of `edgecls train`. None leaves the choice to the architecture and the data."""

    task: str | None = None  # for pretrained networks: "classification" or "anomaly"
    arch: str = "auto"
    start_from: str | None = None  # the flag --from
    device: str = "pi4"
    budget_ms: float | None = None
    prefer: str = "speed"
    effort: float = 1.0
    weights: str | None = None
    unlabelled: str | None = None
    test: str | None = None
    labels: list[str] | None = None
    file_column: str | None = None
    label_column: str | None = None
    bgr: bool = False
    size: int | tuple[int, int] | None = None  # a square, or (width, height)
    channels: int | None = None
    crop: Crop | None = None  # left, top, width and height: fractions, or pixels
    rotate: int = 0
    normalize: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    flip: bool | None = None
    zoom: float | None = None
    shear: float | None = None
    shift: float | None = None
    light: float | None = None
    code_size: int | None = None
    denoise: bool = False
    noise: float | None = None
    normal: str | None = None
    false_alarms: float | None = None
    seed: int = 0
    fast: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and (math.isnan(value) or not low <= value <= high):
                flag = "--" + name.replace("_", "-")
                raise OptionError(f"{flag} must be from {low} to {high}, not {value}.")
        if not all(1 <= side <= MAX_SIDE for side in self.width_and_height or ()):
            raise OptionError(f"--size must be from 1 to {MAX_SIDE} pixels, not {self.size}.")
        if self.task not in (None, "classification", "anomaly"):
            raise OptionError(f"--task must be classification or anomaly, not {self.task!r}.")
        if self.prefer not in ("speed", "accuracy"):
            raise OptionError(f"--prefer must be speed or accuracy, not {self.prefer!r}.")
        if self.channels not in (None, 1, 3):
            raise OptionError(f"--channels must be 1 (grey) or 3 (RGB), not {self.channels}.")
        if self.rotate not in ROTATIONS:
            raise OptionError(f"--rotate must be 0, 90, 180 or 270, not {self.rotate}.")
        if self.crop is not None and len(self.crop) != 4:
            raise OptionError(f"--crop is LEFT,TOP,WIDTH,HEIGHT, not {self.crop}.")

    @property
    def seeks_speed(self) -> bool:
        """Otherwise the search seeks the most accurate model, within any budget."""
        return self.prefer == "speed" and self.budget_ms is None

    @property
    def sigma(self) -> float:
        """The noise that a denoiser learns to remove."""
        return self.noise or (0.3 if self.denoise else 0.0)

    @property
    def width_and_height(self) -> tuple[int, int] | None:
        return (self.size, self.size) if isinstance(self.size, int) else self.size
