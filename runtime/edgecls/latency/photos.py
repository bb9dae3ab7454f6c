"""The pictures that a model is timed on."""

import io
import math
import os
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from PIL import Image

from edgecls.arrays import Pixels
from edgecls.datasets.folders import expand_folders
from edgecls.modelfile.manifest import QUICK, Manifest
from edgecls.preprocessing.decode import decode, decode_again
from edgecls.preprocessing.spec import InputSpec
from edgecls.preprocessing.unreadable import readable
from edgecls.scene import CAMERA_SIZE, Size
from edgecls.scenefile import read_scene_file
from edgecls.system.files import is_scene


def read_photos(pictures: Sequence[str | Path], most: int, size: Size = CAMERA_SIZE) -> list[bytes]:
    """Up to `most` of these files and folders' pictures, or else one synthetic camera frame."""
    files = expand_folders(pictures)
    chosen = np.linspace(0, len(files) - 1, min(len(files), most)).round().astype(int)
    if not files:
        return [camera_frame(0, size)]
    taken = [files[index] for index in chosen]
    return [Path(taken[position]).read_bytes() for position in readable(taken, "Reading")]


def frame_size(*models: str | os.PathLike[str]) -> Size:
    """That of a synthetic frame which holds every region of these models or scenes."""
    sizes = [read_scene_file(Path(path)).size for path in models if is_scene(path)]
    width, height = map(max, zip(*sizes or [CAMERA_SIZE], strict=True))
    return width, height


def camera_frame(seed: int = 0, size: Size = CAMERA_SIZE) -> bytes:
    """A JPEG with about as much detail, and so decoding work, as a real one."""
    random = np.random.default_rng(seed)
    shapes = Image.fromarray(random.integers(40, 216, (12, 16, 3), np.uint8)).resize(size)
    frame = np.asarray(shapes) + random.normal(0, 4, (*size[::-1], 1))
    encoded = io.BytesIO()
    Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def photo_work(
    photos: Iterable[bytes | Pixels], spec: InputSpec, after: InputSpec | None = None
) -> dict[str, float]:
    """The mean amounts of data that preprocessing handles, from which its time is estimated.

    If it comes `after` that for another input, it may not have to decode.
    """
    amounts = []
    for photo in photos:
        earlier = after and decode(photo, after)
        decoded = decode_again(earlier, spec) if earlier else decode(photo, spec)
        pixels, _, size, cropped, _ = decoded
        if isinstance(photo, bytes) or not spec.needs_no_work(pixels.shape):
            encoded = len(photo) if isinstance(photo, bytes) and decoded is not earlier else 0
            values = math.prod(size) * pixels.shape[2] if cropped else pixels.size
            amounts.append((encoded, values, math.prod(spec.shape)))
        else:
            amounts.append((0, 0, 0))
    names = ("encoded_bytes", "decoded_values", "input_values")
    return dict(zip(names, np.mean(amounts, axis=0).tolist(), strict=True))


def mean_work(
    manifest: Manifest, photos: Sequence[bytes], passed_on: Sequence[bool]
) -> tuple[dict[str, float], dict[str, float]]:
    """For each photo, that of the networks and that of preprocessing."""
    if not (quick := manifest.networks.get(QUICK)) or not quick.input:
        return manifest.work, photo_work(photos, manifest.input)
    hard = [*compress(photos, passed_on)]

    def both(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
        return {name: first[name] + second[name] * len(hard) / len(photos) for name in first}

    again = photo_work(hard or photos[:1], manifest.input, after=quick.input)
    return both(quick.work, manifest.work), both(photo_work(photos, quick.input), again)
