"""Turning our pixels into the tensor that another tool's model takes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgecls.arrays import Pixels
from edgecls.engines import Port
from edgecls.errors import (
    ModelError,
    OptionError,
    UnknownNormalizationError,
    UnknownSizeError,
    look_up,
)
from edgecls.modelfile.foreign.hints import Hints
from edgecls.preprocessing.normalizations import (
    ASK_FOR_NORMALIZATION,
    NORMALIZATIONS,
    Normalization,
)
from edgecls.preprocessing.spec import MAX_SIDE, InputSpec

DTYPES = ("float32", "float16", "uint8", "int8")
_TELLING_RANGES = {"none": (0, 255), "rescale": (0, 1), "symmetric": (-1, 1)}
_FEWEST_LEVELS = 16


def input_layout(port: Port, size: int | Sequence[int] | None) -> tuple[InputSpec, bool]:
    """The picture that the model takes, and whether its channels come first."""
    batch, *sides = port.shape or (0,)
    shape = [side or 0 for side in sides]
    if len(shape) == 1 and math.isqrt(shape[0]) ** 2 == shape[0] > 0:
        shape = [math.isqrt(shape[0])] * 2
    shape += [1] * (len(shape) == 2)
    if first := len(shape) == 3 and shape[2] not in (1, 3):
        shape = [*shape[1:], shape[0] or 3]
    is_picture = len(shape) == 3 and shape[2] in (1, 3) and max(shape) <= MAX_SIDE
    if batch not in (1, None) or not is_picture or port.dtype not in DTYPES:
        raise ModelError(
            f"it takes {port.dtype} of shape {port.shape}. A classifier takes one grey or RGB "
            "image, as float, uint8 or int8"
        )
    return InputSpec(*sized(shape[0], shape[1], size), shape[2]), first


def sized(height: int, width: int, size: int | Sequence[int] | None) -> tuple[int, int]:
    """A model's height and width, of which 0 is one that it leaves to `size`."""
    size = (size, size) if isinstance(size, int) else size
    if not size and height and width:
        return height, width
    if not size:
        raise UnknownSizeError(
            "The model takes images of any size. Give the one that it was trained on, as in "
            "--size 224."
        )
    across, down = size
    if (
        height not in (0, down)
        or width not in (0, across)
        or not 0 < min(size) <= max(size) <= MAX_SIDE
    ):
        takes = (
            f"{width}×{height} pixels" if height and width else f"up to {MAX_SIDE} pixels a side"
        )
        raise OptionError(f"The model takes {takes}, and not --size {across}x{down}.")
    return down, across


def choose_normalization(port: Port, hints: Hints) -> tuple[str, Normalization]:
    """A name decides first, then the metadata's figures, then the range of a quantized input."""
    name = hints.normalize
    if name is None and hints.mean_and_deviation:
        # They are in the tensor's order, and colours are swapped after this function.
        mean, deviation = (each[:: -1 if hints.bgr else 1] for each in hints.mean_and_deviation)
        return "from its metadata", lambda picture: (picture - mean) / deviation
    if name is None and "int" in port.dtype:
        lowest = np.iinfo(port.dtype).min - port.zero_point
        covered = (lowest * port.scale, (lowest + 255) * port.scale)
        for candidate, (low, high) in _TELLING_RANGES.items():
            if np.allclose(covered, (low, high), rtol=0, atol=0.01 * (high - low)):
                name = candidate
        name = "none" if port.dtype == "uint8" and not port.scale else name
    if name is None:
        raise UnknownNormalizationError(
            f"The file does not say how to normalise its input. {ASK_FOR_NORMALIZATION}."
        )
    return name, look_up(NORMALIZATIONS, name, "normalisation")


def feeder(
    port: Port, name: str, normalize: Normalization, hints: Hints
) -> Callable[[Pixels], Any]:
    spec, channels_first = input_layout(port, hints.size)
    as_rgb = _converter(port, name, normalize, spec)
    swaps = hints.bgr and name != "caffe"  # which puts blue first by itself
    convert = (lambda pixels: np.ascontiguousarray(as_rgb(pixels)[..., ::-1])) if swaps else as_rgb
    shape = (-1,) if len(port.shape) == 2 else spec.shape[: len(port.shape) - 1]
    if channels_first:
        return lambda pixels: np.ascontiguousarray(convert(pixels).transpose(2, 0, 1))
    return lambda pixels: convert(pixels).reshape(shape)


def _converter(
    port: Port, name: str, normalize: Normalization, spec: InputSpec
) -> Callable[[Pixels], Any]:
    def real(pixels: Pixels) -> Any:
        if name in ("minmax", "standardize") and pixels.min() == pixels.max():
            return np.zeros(pixels.shape, np.float32)
        return normalize(pixels.astype(np.float32))

    if "float" in port.dtype:
        return lambda pixels: real(pixels).astype(port.dtype, order="C", copy=False)
    limits = np.iinfo(port.dtype)

    def quantized(pixels: Pixels) -> Any:
        levels = np.rint(real(pixels) / (port.scale or 1) + port.zero_point)
        return levels.clip(limits.min, limits.max).astype(port.dtype)

    def plain(pixels: Pixels) -> Any:
        return pixels if port.dtype == "uint8" else (pixels ^ 128).view(np.int8)

    ramp = np.arange(256, dtype=np.uint8).repeat(spec.channels).reshape(256, 1, -1)
    levels = quantized(ramp).astype(int)
    if name == "none" or (name != "minmax" and np.abs(levels - plain(ramp)).max() <= 1):
        return plain
    if len(np.unique(levels)) < _FEWEST_LEVELS:
        raise OptionError(f"--normalize {name} does not suit this input's scale. Try without it.")
    return quantized
