"""The pixels that a model takes."""

from dataclasses import asdict, dataclass, replace

from edgecls.errors import OptionError
from edgecls.system.records import RecordError

RESIZE_RULE = "stretch-bicubic"
NEAR_RULE = "stretch-bicubic-near"  # a JPEG may be decoded a little under the input's size
CENTER_RULE = "center-bicubic"  # it keeps the middle, in the input's proportions, as others do
MAX_SIDE = 2048
ROTATIONS = (0, 90, 180, 270)

Crop = tuple[float, float, float, float]
WHOLE: Crop = (0, 0, 1, 1)


@dataclass(frozen=True)
class InputSpec:
    """The uint8 pixels that a model takes, and the rule that makes them from a picture."""

    height: int
    width: int
    channels: int
    resize: str = RESIZE_RULE
    rotate: int = 0  # degrees clockwise
    crop: Crop | None = None  # left, top, width and height, as fractions of the rotated picture

    def check(self) -> None:
        """For one that was stored."""
        if not (
            self.resize in (RESIZE_RULE, NEAR_RULE, CENTER_RULE)
            and self.channels in (1, 3)
            and all(0 < side <= MAX_SIDE for side in self.shape)
            and self.rotate in ROTATIONS
            and (self.crop is None or is_crop(self.crop))
        ):
            raise RecordError(f"has an unsupported input: {asdict(self)}")

    def needs_no_work(self, shape: tuple[int, ...]) -> bool:
        """Whether upright pixels of this shape are the model's input as they are."""
        return shape == (self.height, self.width, self.channels) and self.whole

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def whole(self) -> bool:
        """Whether the model sees all of a picture, as it stands."""
        return not (self.crop or self.rotate)

    def __str__(self) -> str:
        return f"{self.width}×{self.height}×{self.channels}"


# All of a picture, upright and in colour, for when only its size or its soundness matters.
UPRIGHT = InputSpec(1, 1, 3)


def centered(spec: InputSpec, share: float | None) -> InputSpec:
    """One that sees this share of the largest middle part that has its proportions, if any."""
    if share is None:
        return spec
    if not 0 < share <= 1:
        raise OptionError(f"--center-crop is a share above 0 and up to 1, not {share}.")
    margin = (1 - share) / 2
    return replace(
        spec, resize=CENTER_RULE, crop=(margin, margin, share, share) if margin else None
    )


def is_crop(crop: Crop) -> bool:
    return all(
        start >= 0 and size > 0 and start + size <= 1 + 1e-9
        for start, size in (crop[::2], crop[1::2])
    )


def is_in_pixels(crop: Crop) -> bool:
    """As a user types it, a crop is in pixels or in fractions."""
    return max(crop) > 1


def as_fractions(crop: Crop, size: tuple[int, int]) -> Crop:
    left, top, width, height = map(float, crop)
    across, down = size if is_in_pixels(crop) else (1, 1)
    return left / across, top / down, width / across, height / down


def least_size(spec: InputSpec) -> tuple[float, float]:
    """The width and height that a whole picture needs, to give `spec` all its pixels."""
    _, _, across, down = spec.crop or WHOLE
    width, height = spec.width / across, spec.height / down
    return (height, width) if spec.rotate in (90, 270) else (width, height)
