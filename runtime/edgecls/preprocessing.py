"""The one path from a picture to a model's input. Training, export and the device all take it."""

from typing import NamedTuple

import numpy as np
import pic_scale
from PIL import Image

from edgecls import framing
from edgecls.manifest import InputSpec
from edgecls.pictures import Decoded, Pixels, Source, decode

_MODES = {1: "L", 3: "RGB"}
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


class _ArrayAsImage(NamedTuple):
    """All that pic-scale reads of a Pillow image. A real one would repack every pixel twice."""

    pixels: Pixels
    size: tuple[int, int]
    mode: str

    def tobytes(self) -> bytes:
        return self.pixels.tobytes()


def preprocess(source: Source, spec: InputSpec) -> Pixels:
    """The uint8 pixels, of shape `spec.shape`, that a model sees for `source`."""
    return resize(decode(source, spec), spec)


def resize(decoded: Decoded, spec: InputSpec) -> Pixels:
    """Crop and stretch to `spec`. Turning and colour conversion come last, on few pixels."""
    pixels, orientation = decoded
    if spec.rotate:
        orientation = framing.rotated(orientation, spec.rotate)
    if spec.crop:
        pixels = pixels[framing.stored_region(spec.crop, orientation, *pixels.shape[:2])]
    if orientation == 1 and pixels.shape == spec.shape:
        return pixels
    height, width, channels = pixels.shape
    # Bicubic, since pic-scale's bilinear filter drops taps at the small ratios that are usual here.
    image = pic_scale.resize(
        _ArrayAsImage(pixels, (width, height), _MODES[channels]),
        (spec.height, spec.width) if orientation > 4 else (spec.width, spec.height),
        pic_scale.Resampling.BICUBIC,
    )
    if orientation != 1:
        image = image.transpose(_UPRIGHT[orientation])
    if channels != spec.channels:
        image = image.convert(_MODES[spec.channels])
    return np.frombuffer(image.tobytes(), np.uint8).reshape(spec.shape)
