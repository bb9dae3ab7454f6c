"""MobileNetV2 and EfficientNet-Lite0, which differ only in their blocks' sizes and number."""

from edgecls_train.backbones.backbone import Backbone, Unit, residual_blocks
from edgecls_train.backbones.weights import Published

_STRIDES = (2, 2, 2, 1, 2, 1)


def _block(name: str, stride: int) -> list[Unit]:
    return [
        Unit(f"{name}.conv_pw", f"{name}.bn1", "relu6"),
        Unit(f"{name}.conv_dw", f"{name}.bn2", "relu6", stride),
        Unit(f"{name}.conv_pwl", f"{name}.bn3", None),
    ]


def _units(*repeats: int) -> list[Unit]:
    stages = enumerate(zip(repeats, _STRIDES, strict=True), start=1)
    return [
        Unit("conv_stem", "bn1", "relu6", stride=2),
        Unit("blocks.0.0.conv_dw", "blocks.0.0.bn1", "relu6"),
        Unit("blocks.0.0.conv_pw", "blocks.0.0.bn2", None),
        *(unit for stage, sizes in stages for unit in residual_blocks(stage, *sizes, _block)),
        Unit("conv_head", "bn2", "relu6"),
    ]


_CUTS = [*(f"blocks.{block}.conv_dw" for block in ("3.0", "4.0", "5.0", "5.2")), "conv_head"]

MOBILENET_V2 = Backbone(
    Published(
        "timm/mobilenetv2_100.ra_in1k",
        "5afa12513b048c79b9147a5d210e9bdc50035481",
        "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
    ),
    _units(2, 3, 4, 3, 3, 1),
    _CUTS,
    [f"blocks.{block}.conv_pwl" for block in ("1.1", "2.2", "3.3", "4.2")],
)
EFFICIENTNET_LITE0 = Backbone(
    Published(
        "timm/efficientnet_lite0.ra_in1k",
        "29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609",
        "96c33bc4ce15e6f834b0f7da41d4bae33547fff1e88e0ba1e812a148693d5dd4",
    ),
    _units(2, 2, 3, 3, 4, 1),
    _CUTS,
    [f"blocks.{block}.conv_pwl" for block in ("1.1", "2.1", "3.2", "4.2")],
)
