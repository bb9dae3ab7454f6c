"""Choosing a model's input: flags decide first, then the pictures, then the architecture."""

import os
from collections.abc import Sequence
from pathlib import Path
from statistics import median_high

from edgecls.datasets import Split
from edgecls.datasets.sorting import CROP_FILE, WORKSPACE
from edgecls.errors import DataError, OptionError
from edgecls.preprocessing.decode import decode
from edgecls.preprocessing.orientation import rotated, turned_crop
from edgecls.preprocessing.spec import (
    NEAR_RULE,
    Crop,
    InputSpec,
    as_fractions,
    is_crop,
    is_in_pixels,
)
from edgecls_train.architectures import Architecture
from edgecls_train.data.examples import sample_of
from edgecls_train.settings import Settings

_SURVEYED_PICTURES = 32
_TINY_SIDE = 64
_GLIMPSE = InputSpec(512, 512, 3)


def choose_input(
    split: Split, architecture: Architecture, settings: Settings
) -> tuple[InputSpec, bool]:
    """The input, and whether the pictures are as small as a from-scratch network takes them."""
    seen, colour = [], False
    for source in sample_of(split, _SURVEYED_PICTURES, seed=0).pictures:
        pixels, orientation, (width, height), *_ = decode(source, _GLIMPSE)
        seen.append(
            (height, width) if rotated(orientation, settings.rotate) > 4 else (width, height)
        )
        colour = colour or bool((pixels != pixels[..., :1]).any())
    if crop := settings.crop and _as_fractions(settings.crop, set(seen)):
        seen = [(max(1, round(w * crop[2])), max(1, round(h * crop[3]))) for w, h in seen]

    usual = [*map(median_high, zip(*seen, strict=True))]
    # Crops of digits, say, differ by a few pixels.
    alike = len(set(seen)) == 1 or max(map(max, seen)) <= _TINY_SIDE
    native = alike and max(usual) <= architecture.largest_native_size
    width, height = settings.width_and_height or (usual if native else [architecture.size] * 2)
    if min(width, height) < architecture.smallest_size:
        raise OptionError(
            f"{settings.arch} needs at least {architecture.smallest_size} pixels a side, "
            f"not {width}×{height}. Set --size."
        )
    small = max(width, height) <= architecture.largest_native_size if settings.size else native
    channels = settings.channels or (3 if colour else 1)
    return InputSpec(height, width, channels, NEAR_RULE, settings.rotate, crop), small


def drawn_crop(data: Sequence[str | os.PathLike[str]], rotate: int | None) -> Crop | None:
    """The one that was drawn in `edgecls label`, for the first of the folders that has one."""
    for root in filter(Path.is_dir, map(Path, data)):
        for path in sorted(
            [*root.glob(place := f"{WORKSPACE}/{CROP_FILE}"), *root.glob(f"*/{place}")]
        ):
            try:
                left, top, width, height = map(float, path.read_text().split(","))
            except ValueError as error:
                raise DataError(f"{path} is damaged. Remove it, or give --crop.") from error
            return turned_crop((left, top, width, height), rotate or 0)
    return None


def _as_fractions(crop: Crop, sizes: set[tuple[int, int]]) -> Crop:
    """Fractions hold at whatever size the camera later gives."""
    if is_in_pixels(crop) and len(sizes) > 1:
        raise OptionError(
            "The images differ in size, so give --crop as fractions, such as 0.25,0,0.5,1."
        )
    if not is_crop(fractions := as_fractions(crop, max(sizes))):
        across, down = max(sizes) if is_in_pixels(crop) else (1, 1)
        raise OptionError(
            f"--crop is LEFT,TOP,WIDTH,HEIGHT, and must lie within {across}×{down}, "
            f"not {','.join(f'{each:g}' for each in crop)}."
        )
    return fractions
