"""The pretrained backbones of one search, as Keras models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from edgecls_train.backbones import BACKBONES, Weights, build_features
from edgecls_train.backend import keras


@dataclass(frozen=True)
class Bodies:
    weights: Mapping[str, Weights]
    for_microcontroller: bool = False  # where a padded copy would take half the RAM

    def build(
        self, name: str, shape: tuple[int | None, ...], cuts: Sequence[str] = ()
    ) -> keras.Model:
        """From pixels to the pooled features at `cuts`, or at all that the backbone has."""
        backbone = replace(BACKBONES[name], pads_both_sides=not self.for_microcontroller)
        pixels = keras.Input(shape, name="pixels")
        features = build_features(backbone, self.weights[name], pixels, cuts or backbone.cuts)
        return keras.Model(pixels, features)
