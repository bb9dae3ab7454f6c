"""From a backbone's feature maps to a map of scores: one formula, for training and for export.

A patch is one cell of the finest map, with what the coarser maps hold at that place. Its features
are whitened. Its score is the sum of two terms:

- Its distance from the good patches: from their mean at its place (Gaussians), or from the nearest
  one in a bank.
- The logit of a discriminator: a small network that has been shown made-up defects.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any

import numpy as np

from edgecls.arrays import Floats
from edgecls_train.backend import keras, layers, tf

PROJECTION = "projection_"
HIDDEN = 64
_BLUR = (np.outer([3, 4, 3], [3, 4, 3]) / 100).astype(np.float32)[..., None, None]


@dataclass(frozen=True)
class Normality:
    """What good patches are like. In the graph, its fields are the weights of `PatchScores`."""

    centres: Floats  # of the whitened features: at each place, or one for all
    gains: Floats  # of the squared distance, at each place
    bank: Floats  # a row for each patch. Gaussians have none.
    hidden_kernel: Floats
    hidden_bias: Floats
    output_kernel: Floats
    weights: Floats  # of the distance and the logit in the score, and its offset

    def patches(self, projected: Sequence[tf.Tensor]) -> tf.Tensor:
        """From each map's share of the whitened features."""
        finest, *coarser = projected
        total = reduce(lambda x, y: y + stretched(x, y), [*coarser[::-1], finest])
        return total - self.centres

    def distances(self, patches: tf.Tensor) -> tf.Tensor:
        squares = _per_patch(patches * patches, np.ones((patches.shape[-1], 1), np.float32))
        if len(self.bank):
            closeness = _per_patch(patches, 2 * self.bank.T) - np.sum(self.bank**2, axis=1)
            squares -= tf.reduce_max(closeness, axis=3, keepdims=True)
        return tf.sqrt(tf.nn.relu(squares * self.gains))

    def logits(self, patches: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.relu(_per_patch(patches, self.hidden_kernel) + self.hidden_bias)
        return _per_patch(hidden, self.output_kernel)

    def scores(self, projected: Sequence[tf.Tensor]) -> tf.Tensor:
        patches, (of_distance, of_logit, offset) = self.patches(projected), self.weights
        terms = of_distance * self.distances(patches) + of_logit * self.logits(patches)
        return blurred(terms + offset)


@keras.saving.register_keras_serializable("edgecls")
class PatchScores(layers.Layer):
    """Stored runs name this class and its weights.

    It stays in float: 256 levels cannot hold both a plain defect and the spread of good patches.
    """

    def __init__(self, shapes: Mapping[str, Sequence[int]], **common: Any) -> None:
        super().__init__(**common)
        self.shapes = {name: tuple(shapes[name]) for name in (f.name for f in fields(Normality))}
        self.arrays = [
            self.add_weight(shape, "zeros", trainable=False) for shape in self.shapes.values()
        ]

    @property
    def normality(self) -> Normality:
        with tf.init_scope():  # as constants, even while a graph is traced
            return Normality(*(each.numpy() for each in self.arrays))

    @property
    def float_macs(self) -> int:
        bank, width = self.shapes["bank"]
        return math.prod(self.shapes["gains"]) * width * (bank + HIDDEN + 1)

    def call(self, projected: list[tf.Tensor]) -> tf.Tensor:
        return self.normality.scores(projected)

    def compute_output_shape(self, shapes: Any) -> Any:
        return (*shapes[0][:3], 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"shapes": self.shapes}


def scored(
    maps: Sequence[keras.KerasTensor], kernels: Sequence[Floats], normality: Normality
) -> keras.KerasTensor:
    """The projections are plain layers, so that they run in int8."""
    projected = []
    for number, (x, kernel) in enumerate(zip(maps, kernels, strict=True)):
        layer = layers.Conv2D(
            kernel.shape[1],
            1,
            use_bias=False,
            kernel_initializer="zeros",
            name=f"{PROJECTION}{number}",
        )
        projected.append(layer(x))
        layer.set_weights([kernel[None, None]])
    arrays = vars(normality)
    last = PatchScores({name: each.shape for name, each in arrays.items()}, name="scores")
    last.set_weights([*arrays.values()])
    return last(projected)


def projected(maps: Sequence[Floats], kernels: Sequence[Floats]) -> list[tf.Tensor]:
    """What the projections of `scored` give."""
    return [_per_patch(x, kernel) for x, kernel in zip(maps, kernels, strict=True)]


def highest(maps: Floats) -> Floats:
    """Each picture's score."""
    return maps.max(axis=(1, 2, 3))


def stretched(coarse: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Corner to corner, as the backbone's strides lie."""
    size = tuple(like.shape[1:3])
    same = tuple(coarse.shape[1:3]) == size
    return coarse if same else tf.compat.v1.image.resize_bilinear(coarse, size)


def blurred(scores: tf.Tensor) -> tf.Tensor:
    with tf.init_scope():
        inside = tf.nn.conv2d(tf.ones((1, *scores.shape[1:])), _BLUR, 1, "SAME").numpy()
    return tf.nn.conv2d(scores, _BLUR, 1, "SAME") * (1 / inside)


def _per_patch(x: tf.Tensor, kernel: Floats) -> tf.Tensor:
    return tf.nn.conv2d(x, kernel[None, None], 1, "VALID")
