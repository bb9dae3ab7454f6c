"""Two convolutions and a hidden layer: for small colour pictures."""

from edgecls_train.architectures.architecture import Architecture
from edgecls_train.backend import keras, layers
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.fit.recipe import Recipe


def _build(pictures: keras.KerasTensor, classes: int) -> keras.KerasTensor:
    x = pictures
    for filters, dropout in (10, 0.1), (20, 0.2):
        x = layers.Conv2D(filters, 5, padding="same", activation="relu")(x)
        x = layers.MaxPooling2D(2)(x)
        x = layers.Dropout(dropout)(x)
    x = layers.Flatten()(x)
    x = layers.Dense(512, activation="relu")(x)
    return layers.Dense(classes, activation="softmax")(x)


CNN = Architecture(
    _build,
    Recipe(
        steps=7000,
        batch_size=32,
        learning_rate=1e-3,
        weight_decay=0.1,
        label_smoothing=0.1,
        augmentation=Augmentation(flip=True, zoom=0.2, shear=10, shift=0.12),
    ),
    size=40,
    largest_native_size=128,
    smallest_size=4,
)
