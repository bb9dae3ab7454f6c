from collections.abc import Callable
from dataclasses import dataclass

from edgecls.manifest import CLASSIFIER
from edgecls_train.backend import keras
from edgecls_train.recipe import Recipe


@dataclass(frozen=True)
class Architecture:
    """A network and its defaults.

    `build(pictures, classes)` maps normalised pictures to probabilities or, for an autoencoder,
    to pixels from 0 to 1. Pictures that all have one size keep it, up to `largest_native_size`;
    others are stretched to `size`.
    """

    build: Callable[[keras.KerasTensor, int], keras.KerasTensor]
    recipe: Recipe
    size: int
    largest_native_size: int
    smallest_size: int = 1
    normalize: str = "rescale"
    task: str = CLASSIFIER
