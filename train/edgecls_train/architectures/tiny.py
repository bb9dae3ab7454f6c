"""Five narrow convolutions: the fastest accurate network here for pictures such as digits."""

from edgecls_train.architectures.architecture import Architecture
from edgecls_train.backend import keras, layers
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.fit.recipe import Recipe


def _build(pictures: keras.KerasTensor, classes: int) -> keras.KerasTensor:
    x = pictures
    for filters, kernel, stride in (24, 4, 2), (24, 3, 1), (48, 3, 2), (48, 3, 1), (64, 3, 2):
        x = layers.Conv2D(filters, kernel, stride, padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    x = layers.Dropout(0.2)(layers.Flatten()(x))
    return layers.Dense(classes, activation="softmax")(x)


TINY = Architecture(
    _build,
    Recipe(
        steps=4500,
        batch_size=64,
        learning_rate=5e-3,
        weight_decay=0.05,
        label_smoothing=0.05,
        most_epochs=60,
        augmentation=Augmentation(flip=True, zoom=0.08, shear=8, shift=0.05),
    ),
    size=32,
    largest_native_size=64,
)
