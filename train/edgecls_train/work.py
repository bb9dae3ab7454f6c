"""Counting the work from photo to label, from which the time on a board is estimated."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgecls.arrays import Pixels
from edgecls.latency.photos import photo_work
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.spec import InputSpec
from edgecls_devices import Estimate, NetworkWork, PhotoWork, Speed
from edgecls_train.backend import keras, layers
from edgecls_train.defects.scoring import PatchScores

_COSTED_PICTURES = 64
_LANES = 8  # the engines' kernels work on this many channels at a time, needed or not
_FLOAT_COST, _PASSES_OVER_PATCHES = 2, 4
_OTHER_PASSES = (layers.Add, layers.MaxPooling2D, layers.GlobalAveragePooling2D)


def network_work(model: keras.Model, height: int, width: int) -> NetworkWork:
    """The work for one picture of this size. The model's own size may be left open."""
    convolution = depthwise = dense = outputs = count = 0
    for layer in model.layers:  # where the size is open, every branch keeps its trunk's
        channels = _whole_lanes(layer.output.shape[-1])
        if isinstance(layer, layers.Conv2D) and layer.input.shape[1]:
            _, height, width, _ = layer.input.shape
        if isinstance(layer, PatchScores):
            convolution += _FLOAT_COST * layer.float_macs
            outputs += _PASSES_OVER_PATCHES * math.prod(layer.input[0].shape[1:])
        elif isinstance(layer, layers.Dense):
            dense += layer.input.shape[-1] * channels
        elif isinstance(layer, layers.Conv2DTranspose):
            _, height, width, depth = layer.input.shape
            convolution += height * width * depth * channels * math.prod(layer.kernel_size)
            outputs += math.prod(layer.output.shape[1:3]) * channels
        elif isinstance(layer, layers.ZeroPadding2D):
            height, width = height + sum(layer.padding[0]), width + sum(layer.padding[1])
            continue
        elif isinstance(layer, (layers.Conv2D, layers.DepthwiseConv2D, *_OTHER_PASSES)):
            outputs_before = height * width * channels
            if hasattr(layer, "strides"):
                _, height, width, _ = layer.compute_output_shape(
                    (1, height, width, layer.input.shape[-1])
                )
            if isinstance(layer, layers.GlobalAveragePooling2D) and layer.keepdims:
                height = width = 1
            values = height * width * channels
            outputs += outputs_before if isinstance(layer, _OTHER_PASSES) else values
            if isinstance(layer, layers.Conv2D):
                taps = math.prod(layer.kernel_size) * _whole_lanes(layer.input.shape[-1])
                convolution += values * taps
            elif isinstance(layer, layers.DepthwiseConv2D):
                depthwise += values * math.prod(layer.kernel_size)
        else:
            continue
        count += 1
    return NetworkWork(convolution, depthwise, dense, outputs, count)


def estimate_for(
    model: keras.Model, spec: InputSpec, sources: Sequence[Source], speed: Speed
) -> Estimate:
    photo = preprocessing_work(typical_photos(sources), spec)
    return speed.estimate(network_work(model, spec.height, spec.width), photo)


def typical_photos(sources: Sequence[Source]) -> list[bytes | Pixels]:
    """A few pictures to cost preprocessing on. Files are taken evenly by size, not by any seed."""
    files = sorted(
        (Path(s) for s in sources if isinstance(s, os.PathLike)),
        key=lambda f: (f.stat().st_size, f),
    )
    step = -(-len(files) // _COSTED_PICTURES) or 1
    arrays = [source for source in sources[:1] if isinstance(source, np.ndarray)]
    return [*(file.read_bytes() for file in files[step // 2 :: step]), *arrays]


def preprocessing_work(photos: Sequence[bytes | Pixels], spec: InputSpec) -> PhotoWork:
    return PhotoWork(**photo_work(photos, spec))


def _whole_lanes(channels: int) -> int:
    return math.ceil(channels / _LANES) * _LANES
