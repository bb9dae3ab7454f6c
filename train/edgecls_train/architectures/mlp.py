"""One hidden layer: for small, centred pictures such as digits."""

from edgecls_train.architectures.architecture import Architecture
from edgecls_train.backend import keras, layers
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.fit.recipe import Recipe


def _build(pictures: keras.KerasTensor, classes: int) -> keras.KerasTensor:
    x = layers.Flatten()(pictures)
    x = layers.Dense(784, activation="relu")(x)
    return layers.Dense(classes, activation="softmax")(x)


MLP = Architecture(
    _build,
    Recipe(
        steps=4200,
        batch_size=128,
        learning_rate=3e-3,
        weight_decay=0.05,
        label_smoothing=0.05,
        augmentation=Augmentation(zoom=0.06, shear=6, shift=0.04),
    ),
    size=28,
    largest_native_size=64,
)
