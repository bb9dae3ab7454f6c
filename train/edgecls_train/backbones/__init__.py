"""Networks pretrained on ImageNet. Each family is a module here, with rows in `BACKBONES`."""

from edgecls_train.backbones.backbone import Backbone, Weights, build_features
from edgecls_train.backbones.inverted_residuals import EFFICIENTNET_LITE0, MOBILENET_V2
from edgecls_train.backbones.mobilenetv4 import MOBILENET_V4

__all__ = ["BACKBONES", "Backbone", "Weights", "build_features"]

BACKBONES = {
    "mobilenetv2": MOBILENET_V2,
    "mobilenetv4": MOBILENET_V4,
    "efficientnet-lite0": EFFICIENTNET_LITE0,
}
