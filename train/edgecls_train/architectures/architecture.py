from collections.abc import Callable
from dataclasses import dataclass

from edgecls.preprocessing.spec import InputSpec
from edgecls.tasks.classification import Classification
from edgecls_train.backend import keras, layers
from edgecls_train.fit.recipe import Recipe


@dataclass(frozen=True)
class Architecture:
    """A network and its defaults.

    `build(pictures, classes)` maps normalised pictures to probabilities. An autoencoder's takes the
    size of its code instead (0 for its own choice), and gives pixels from 0 to 1. Pictures that all
    have one size, or are all tiny, keep their usual size up to `largest_native_size`. Others are
    stretched to `size`.
    """

    build: Callable[[keras.KerasTensor, int], keras.KerasTensor]
    recipe: Recipe
    size: int
    largest_native_size: int
    smallest_size: int = 1
    normalize: str = "rescale"
    task: str = Classification.name

    def model(
        self, name: str, spec: InputSpec, classes: int, normalization: keras.Layer | None = None
    ) -> keras.Model:
        pixels = keras.Input(spec.shape, name="pixels")
        normalized = (normalization or layers.Rescaling(1 / 255, name="normalize"))(pixels)
        return keras.Model(pixels, self.build(normalized, classes), name=name)
