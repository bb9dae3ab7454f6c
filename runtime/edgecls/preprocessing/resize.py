"""From decoded pixels to a model's input. Training, export and the device call `preprocess`."""

from dataclasses import replace

import numpy as np
from PIL import Image

from edgecls.arrays import Pixels
from edgecls.preprocessing.bicubic import MODES, stretched
from edgecls.preprocessing.decode import Decoded, Source, decode, measure
from edgecls.preprocessing.orientation import rotated, stored_region
from edgecls.preprocessing.spec import CENTER_RULE, WHOLE, InputSpec

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Once glibc has freed a block this large, it keeps such memory instead of returning it. Otherwise
# every copy of a large frame is faulted in afresh, which takes longer than resizing it.
np.empty(30 << 20, np.uint8)
# Pillow's usual blocks are smaller than that, so a huge picture's memory might never be returned.
Image.core.set_block_size(256 << 20)  # type: ignore[attr-defined]


def preprocess(source: Source, spec: InputSpec) -> Pixels:
    """The uint8 pixels, of shape `spec.shape`, that a model sees for `source`."""
    if type(source) is np.ndarray and spec.needs_no_work(source.shape) and source.dtype == "B":
        return source
    return resize(decode(source, spec), spec)


def resize(decoded: Decoded, spec: InputSpec) -> Pixels:
    """Crop and stretch to `spec`. Turning and colour conversion come last, on few pixels."""
    pixels, orientation, _, cropped, _ = decoded
    if spec.rotate:
        orientation = rotated(orientation, spec.rotate)
    if spec.crop and not cropped:
        pixels = pixels[stored_region(spec.crop, orientation, *pixels.shape[:2])]
    if orientation == 1 and pixels.shape == spec.shape:
        return pixels
    size = (spec.height, spec.width) if orientation > 4 else (spec.width, spec.height)
    image = stretched(_middle(pixels, size) if spec.resize == CENTER_RULE else pixels, size)
    if orientation != 1:
        image = image.transpose(_UPRIGHT[orientation])
    if pixels.shape[2] != spec.channels:
        image = image.convert(MODES[spec.channels])
    return np.frombuffer(image.tobytes(), np.uint8).reshape(spec.shape)


def _middle(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    height, width = pixels.shape[:2]
    scale = min(width / size[0], height / size[1])
    across, down = (max(1, round(side * scale)) for side in size)
    left, top = (width - across) // 2, (height - down) // 2
    return pixels[top : top + down, left : left + across]


def view_size(source: Source, spec: InputSpec) -> tuple[float, float]:
    """The width and height, in the picture's own pixels, of the part that `spec` takes."""
    size, orientation = measure(source)
    width, height = size[::-1] if rotated(orientation, spec.rotate) > 4 else size
    _, _, across, down = spec.crop or WHOLE
    return width * across, height * down


def scaled_to(sides: tuple[float, float], longest: float) -> tuple[int, int]:
    """A size in whole pixels, with the same proportions."""
    width, height = (max(1, round(side * (longest / max(sides)))) for side in sides)
    return width, height


def view(source: Source, spec: InputSpec, longest: int) -> Pixels:
    """The part that `spec` takes, for people: in colour, in its own proportions, never enlarged."""
    sides = view_size(source, spec)
    width, height = scaled_to(sides, min(longest, max(sides)))
    return preprocess(source, replace(spec, height=height, width=width, channels=3))
