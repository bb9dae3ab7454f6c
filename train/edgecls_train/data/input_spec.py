"""Choosing a model's input: flags decide first, then the pictures, then the architecture."""

from edgecls.datasets import Split
from edgecls.errors import OptionError
from edgecls.preprocessing.decode import decode
from edgecls.preprocessing.orientation import rotated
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
_GLIMPSE = InputSpec(512, 512, 3)


def choose_input(
    split: Split, architecture: Architecture, settings: Settings
) -> tuple[InputSpec, bool]:
    """The input, and whether the pictures are as small as a from-scratch network takes them."""
    sizes, colour = set(), False
    for source in sample_of(split, _SURVEYED_PICTURES, seed=0).pictures:
        pixels, orientation, (width, height), *_ = decode(source, _GLIMPSE)
        sizes.add((height, width) if rotated(orientation, settings.rotate) > 4 else (width, height))
        colour = colour or bool((pixels != pixels[..., :1]).any())
    if crop := settings.crop and _as_fractions(settings.crop, sizes):
        sizes = {(max(1, round(w * crop[2])), max(1, round(h * crop[3]))) for w, h in sizes}

    native = len(sizes) == 1 and max(max(sizes)) <= architecture.largest_native_size
    width, height = settings.width_and_height or (max(sizes) if native else [architecture.size] * 2)
    if min(width, height) < architecture.smallest_size:
        raise OptionError(
            f"{settings.arch} needs at least {architecture.smallest_size} pixels a side, "
            f"not {width}×{height}. Set --size."
        )
    small = max(width, height) <= architecture.largest_native_size if settings.size else native
    channels = settings.channels or (3 if colour else 1)
    return InputSpec(height, width, channels, NEAR_RULE, settings.rotate, crop), small


def _as_fractions(crop: Crop, sizes: set[tuple[int, int]]) -> Crop:
    """Fractions hold at whatever size the camera later gives."""
    if is_in_pixels(crop) and len(sizes) > 1:
        raise OptionError(
            "The pictures differ in size, so give --crop as fractions, such as 0.25,0,0.5,1."
        )
    if not is_crop(fractions := as_fractions(crop, max(sizes))):
        across, down = max(sizes) if is_in_pixels(crop) else (1, 1)
        raise OptionError(
            f"--crop is LEFT,TOP,WIDTH,HEIGHT, and must lie within {across}×{down}, "
            f"not {','.join(f'{each:g}' for each in crop)}."
        )
    return fractions
