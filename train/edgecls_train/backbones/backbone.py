"""A pretrained network as a chain of convolutions, which can be cut after any of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edgecls.arrays import Floats
from edgecls.preprocessing.normalizations import IMAGENET_MEAN, IMAGENET_STD
from edgecls_train.backbones.weights import Published, Weights
from edgecls_train.backend import keras, layers
from edgecls_train.normalization.layer import LAYER_NAME

_BATCH_NORM_EPSILON = 1e-5
# One whole offset for all channels is free in int8. The stem's weights make up the difference
# from ImageNet's own means, except in the padding, which is this grey instead.
_GREY = 114


@dataclass(frozen=True)
class Unit:
    """A convolution and its batch norm, by their names in timm's weights."""

    name: str
    norm: str
    activation: str | None
    stride: int = 1
    residual: int = 0  # adds the input of the block, which is this many units long
    pooled: bool = False  # comes after the global average

    @property
    def layer_name(self) -> str:
        return self.name.replace(".", "_")


@dataclass(frozen=True)
class Backbone:
    """The search tries the features after each of `cuts`, shallowest first, at each of `sizes`.

    It tries `slow_sizes` too where accuracy comes first. A quick network may look at the middle of
    a picture alone, at `middle_sizes`. A defect detector reads the maps after some of `patch_cuts`,
    whose strides are 4, 8, 16 and 16.
    """

    published: Published
    units: Sequence[Unit]
    cuts: Sequence[str]
    patch_cuts: Sequence[str]
    sizes: Sequence[int] = (48, 64, 96)
    slow_sizes: Sequence[int] = (160, 224)
    middle_sizes: Sequence[int] = ()
    # PyTorch pads a strided convolution on both sides, and Keras's "same" only after. The first
    # suits the weights better, but takes an operation and a copy of its own.
    pads_both_sides: bool = True

    def fits(self, weights: Weights) -> bool:
        """Whether `weights` has exactly this backbone's convolutions."""
        convolutions = {name for name, values in weights.items() if values.ndim == 4}
        return convolutions == {f"{unit.name}.weight" for unit in self.units}


def residual_blocks(
    stage: int, repeats: int, stride: int, block: Callable[[str, int], list[Unit]]
) -> Iterator[Unit]:
    """A stage. Its first block changes the shape, and each later one adds its input."""
    for number in range(repeats):
        *units, last = block(f"blocks.{stage}.{number}", 1 if number else stride)
        yield from units
        yield Unit(last.name, last.norm, None, residual=len(units) + 1 if number else 0)


def build_features(
    backbone: Backbone, weights: Weights, pixels: keras.KerasTensor, cuts: Sequence[str]
) -> list[keras.KerasTensor]:
    """The pooled features after each of `cuts`, from pixels that run from 0 to 255."""
    return [
        layers.GlobalAveragePooling2D()(x) if len(x.shape) > 2 else x
        for x in build_maps(backbone, weights, pixels, cuts)
    ]


def build_maps(
    backbone: Backbone, weights: Weights, pixels: keras.KerasTensor, cuts: Sequence[str]
) -> Iterator[keras.KerasTensor]:
    """What each unit of `cuts` puts out.

    Batch norm is folded into the convolutions, which makes fine-tuning 2.5 times as fast.
    """
    x = layers.Rescaling(1 / 128, -_GREY / 128, name=LAYER_NAME)(pixels)
    inputs: list[keras.KerasTensor] = []
    for unit in backbone.units:
        kernel, bias = _folded(unit, weights)
        if not inputs:
            kernel, bias = _adapted_stem(kernel, bias, pixels.shape[-1])
        inputs.append(x)
        x = _apply(unit, x, kernel, bias, backbone.pads_both_sides and unit.stride > 1)
        if unit.residual:
            x = layers.Add(name=f"{unit.layer_name}_add")([inputs[-unit.residual], x])
        if unit.name in cuts:
            yield x
        if unit.name == cuts[-1]:
            return


def _folded(unit: Unit, weights: Weights) -> tuple[Floats, Floats]:
    gamma, beta, mean, variance = (
        weights[f"{unit.norm}.{name}"] for name in ("weight", "bias", "running_mean", "running_var")
    )
    gain = (gamma / np.sqrt(variance + _BATCH_NORM_EPSILON)).astype(np.float32)
    return weights[f"{unit.name}.weight"].transpose(2, 3, 1, 0) * gain, beta - gain * mean


def _adapted_stem(kernel: Floats, bias: Floats, channels: int) -> tuple[Floats, Floats]:
    scale = 128 / 255 / IMAGENET_STD
    offset = (_GREY / 255 - IMAGENET_MEAN) / IMAGENET_STD
    scaled = kernel * scale[:, None]
    shift = (kernel * offset[:, None]).sum(axis=(0, 1, 2))
    scaled = scaled if channels == 3 else scaled.sum(axis=2, keepdims=True)
    return scaled.astype(np.float32), (bias + shift).astype(np.float32)


def _apply(
    unit: Unit, x: keras.KerasTensor, kernel: Floats, bias: Floats, pad: bool
) -> keras.KerasTensor:
    side, _, per_filter, filters = kernel.shape
    common = {"activation": unit.activation, "name": unit.layer_name, "kernel_initializer": "zeros"}
    if unit.pooled:
        x, kernel = layers.GlobalAveragePooling2D()(x), kernel[0, 0]
        layer = layers.Dense(filters, **common)
    else:
        x = layers.ZeroPadding2D(side // 2)(x) if pad else x
        common["padding"] = "valid" if pad else "same"
        if per_filter < x.shape[-1]:
            common["depthwise_initializer"] = common.pop("kernel_initializer")
            layer, kernel = (
                layers.DepthwiseConv2D(side, unit.stride, **common),
                kernel.swapaxes(2, 3),
            )
        else:
            layer = layers.Conv2D(filters, side, unit.stride, **common)
    x = layer(x)
    layer.set_weights([kernel, bias])
    return x
