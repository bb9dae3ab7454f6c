"""Autoencoders. The bottleneck is the layer named `CODE`."""

import math
from functools import partial

from edgecls.tasks.autoencoder import CODE, Autoencoder
from edgecls_train.architectures.architecture import Architecture
from edgecls_train.backend import keras, layers
from edgecls_train.fit.recipe import Recipe

_COARSEST_GRID = 8


def _dense(widths: list[int], pictures: keras.KerasTensor, code_size: int) -> keras.KerasTensor:
    shape = pictures.shape[1:]
    x = layers.Flatten()(pictures)
    for width in widths:
        x = layers.Dense(width, activation="relu")(x)
    alive = keras.initializers.Constant(2)  # from zero, a quarter of the code dies at once
    x = layers.Dense(code_size or 32, activation="relu", bias_initializer=alive, name=CODE)(x)
    for width in reversed(widths):
        x = layers.Dense(width, activation="relu")(x)
    x = layers.Dense(math.prod(shape), activation="sigmoid")(x)
    return layers.Reshape(shape)(x)


def _convolutional(pictures: keras.KerasTensor, code_size: int) -> keras.KerasTensor:
    """Halves the picture down to a grid of 8×8 or less, so its size hardly adds parameters."""
    _, height, width, channels = pictures.shape
    halvings = max(1, math.ceil(math.log2(max(height, width) / _COARSEST_GRID)))
    widths = [16, 32, 48, *[32] * halvings][:halvings]
    x = pictures
    for filters in widths:
        x = layers.Conv2D(filters, 4, 2, "same", activation="relu")(x)
    grid = x.shape[1:]
    x = layers.Dense(code_size or (32 if halvings < 3 else 128), name=CODE)(layers.Flatten()(x))
    x = layers.Reshape(grid)(layers.Dense(math.prod(grid), activation="relu")(x))
    for filters in reversed(widths[:-1]):
        x = layers.Conv2DTranspose(filters, 4, 2, "same", activation="relu")(x)
    x = layers.Conv2DTranspose(channels, 4, 2, "same")(x)
    if x.shape[1:3] != (height, width):
        x = layers.Cropping2D(((0, x.shape[1] - height), (0, x.shape[2] - width)))(x)
    return layers.Activation("sigmoid")(x)


_autoencoder = partial(Architecture, size=28, largest_native_size=64, task=Autoencoder.name)

AUTOENCODER = _autoencoder(
    partial(_dense, []), Recipe(steps=12_000, batch_size=128, learning_rate=5e-3)
)
DEEP_AUTOENCODER = _autoencoder(
    partial(_dense, [128, 64]),
    Recipe(steps=19_000, batch_size=256, learning_rate=5e-3, weight_decay=0.01),
)
CONV_AUTOENCODER = _autoencoder(
    _convolutional,
    Recipe(steps=4000, batch_size=32, learning_rate=2e-3, weight_decay=0.01),
    size=64,
    largest_native_size=128,
)
