"""Networks pretrained on ImageNet. Each family is a module here, with rows in `BACKBONES`."""

from collections.abc import Sequence

from edgecls.errors import OptionError
from edgecls_train.backbones.backbone import Backbone, build_features
from edgecls_train.backbones.inverted_residuals import EFFICIENTNET_LITE0, MOBILENET_V2
from edgecls_train.backbones.mobilenetv4 import MOBILENET_V4
from edgecls_train.backbones.weights import Weights, hub_weights, read_weights
from edgecls_train.backend import keras

__all__ = ["BACKBONES", "Backbone", "Weights", "build_features", "feature_model", "load_weights"]

BACKBONES = {
    "mobilenetv4": MOBILENET_V4,
    "mobilenetv2": MOBILENET_V2,
    "efficientnet-lite0": EFFICIENTNET_LITE0,
}


def load_weights(names: Sequence[str], file: str | None = None) -> dict[str, Weights]:
    """The weights of each named backbone or, given a `file`, of the one that it holds."""
    if file is None:
        return {name: hub_weights(BACKBONES[name].published) for name in names}
    weights = read_weights(file)
    if held := [name for name in names if BACKBONES[name].fits(weights)]:
        return {held[0]: weights}
    raise OptionError(f"{file} does not hold timm's weights for {' or '.join(names)}.")


def feature_model(name: str, side: int, cuts: Sequence[str], file: str | None) -> keras.Model:
    """From square pictures to the pooled features at `cuts`, with the pretrained weights."""
    weights, pixels = load_weights([name], file)[name], keras.Input((side, side, 3))
    return keras.Model(pixels, build_features(BACKBONES[name], weights, pixels, cuts))
