"""The pictures that a model is timed on."""

import io
import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from edgecls.arrays import Pixels
from edgecls.datasets.folders import expand_folders
from edgecls.preprocessing.decode import decode
from edgecls.preprocessing.spec import InputSpec
from edgecls.preprocessing.unreadable import each_readable


def read_photos(pictures: Sequence[str | Path], most: int) -> list[bytes]:
    """Up to `most` of these files and folders' pictures, or else one synthetic camera frame."""
    files = expand_folders(pictures)
    chosen = np.linspace(0, len(files) - 1, min(len(files), most)).round().astype(int)
    if not files:
        return [camera_frame()]
    taken = [files[index] for index in chosen]
    decoded = each_readable(partial(decode, spec=InputSpec(1, 1, 3)), taken, "Reading")
    return [Path(taken[position]).read_bytes() for position, _ in decoded]


def camera_frame(seed: int = 0) -> bytes:
    """A 640×480 JPEG with about as much detail, and so decoding work, as a real one."""
    random = np.random.default_rng(seed)
    shapes = Image.fromarray(random.integers(40, 216, (12, 16, 3), np.uint8)).resize((640, 480))
    frame = np.asarray(shapes) + random.normal(0, 4, (480, 640, 1))
    encoded = io.BytesIO()
    Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def photo_work(photos: Iterable[bytes | Pixels], spec: InputSpec) -> dict[str, float]:
    """The mean amounts of data that preprocessing handles, from which its time is estimated."""
    amounts = []
    for photo in photos:
        pixels, _, size, cropped = decode(photo, spec)
        if isinstance(photo, bytes) or not spec.needs_no_work(pixels.shape):
            encoded = len(photo) if isinstance(photo, bytes) else 0
            values = math.prod(size) * pixels.shape[2] if cropped else pixels.size
            amounts.append((encoded, values, math.prod(spec.shape)))
        else:
            amounts.append((0, 0, 0))
    names = ("encoded_bytes", "decoded_values", "input_values")
    return dict(zip(names, np.mean(amounts, axis=0).tolist(), strict=True))
