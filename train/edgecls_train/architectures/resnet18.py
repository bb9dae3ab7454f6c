"""A residual network trained from scratch.

Unlike the textbook ResNet-18, it shrinks with plain strided units and flattens its last features.
"""

from typing import TypeAlias

from edgecls_train.architectures.architecture import Architecture
from edgecls_train.backend import keras, layers
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.fit.recipe import Recipe

Tensor: TypeAlias = keras.KerasTensor


def _normalized_convolution(x: Tensor, filters: int, kernel: int, stride: int, gain: str) -> Tensor:
    x = layers.Conv2D(filters, kernel, stride, padding="same")(x)
    # With Keras's momentum of 0.99, the statistics have not settled when a short run ends.
    return layers.BatchNormalization(momentum=0.9, gamma_initializer=gain)(x)


def _unit(x: Tensor, filters: int, kernel: int = 3, stride: int = 1) -> Tensor:
    return layers.ReLU()(_normalized_convolution(x, filters, kernel, stride, gain="ones"))


def _identity_block(x: Tensor) -> Tensor:
    # A gain of zero starts the block as the identity, so the network begins shallow.
    branch = _normalized_convolution(_unit(x, x.shape[-1]), x.shape[-1], 3, 1, gain="zeros")
    return layers.ReLU()(layers.Add()([x, branch]))


def _build(pictures: Tensor, classes: int) -> Tensor:
    x = _unit(pictures, 64, kernel=7, stride=2)
    x = layers.MaxPooling2D(3, 2, padding="same")(x)
    x = _identity_block(_identity_block(x))
    for filters in 128, 256, 512:
        x = _identity_block(_identity_block(_unit(x, filters, stride=2)))
    x = layers.Flatten()(x)
    return layers.Dense(classes, activation="softmax", kernel_initializer="zeros")(x)


RESNET18 = Architecture(
    _build,
    Recipe(
        steps=1150,
        batch_size=16,
        learning_rate=2e-4,
        weight_decay=0.05,
        label_smoothing=0.1,
        augmentation=Augmentation(flip=True, zoom=0.2, shear=10, shift=0.1),
        bfloat16=True,
    ),
    size=224,
    largest_native_size=256,
    normalize="minmax",
)
