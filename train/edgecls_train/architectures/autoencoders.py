"""Dense autoencoders. The bottleneck is the layer named `code`."""

import math
from functools import partial

from edgecls import manifest
from edgecls_train.architectures.architecture import Architecture
from edgecls_train.backend import keras, layers
from edgecls_train.recipe import Recipe


def _build(widths: list[int], pictures: keras.KerasTensor, _classes: int) -> keras.KerasTensor:
    shape = pictures.shape[1:]
    x = layers.Flatten()(pictures)
    for width in widths:
        x = layers.Dense(width, activation="relu", name="code" if width == min(widths) else None)(x)
    x = layers.Dense(math.prod(shape), activation="sigmoid")(x)
    return layers.Reshape(shape)(x)


def _autoencoder(widths: list[int], recipe: Recipe) -> Architecture:
    build = partial(_build, widths)
    return Architecture(build, recipe, 28, largest_native_size=64, task=manifest.AUTOENCODER)


AUTOENCODER = _autoencoder([32], Recipe(steps=12_000, batch_size=128, learning_rate=5e-3))
DEEP_AUTOENCODER = _autoencoder(
    [128, 64, 32, 64, 128],
    Recipe(steps=19_000, batch_size=256, learning_rate=5e-3, weight_decay=0.01),
)
