"""MobileNetV4-Conv-Small."""

from edgecls_train.backbones.backbone import Backbone, Unit, residual_blocks
from edgecls_train.backbones.weights import Published

_WITH_FIRST_DEPTHWISE = {"blocks.2.0", "blocks.2.5", "blocks.3.0", "blocks.3.1"}
_WITHOUT_MIDDLE_DEPTHWISE = {"blocks.2.5"}


def _plain(name: str, stride: int = 1) -> Unit:
    return Unit(f"{name}.conv", f"{name}.bn1", "relu", stride)


def _block(name: str, stride: int) -> list[Unit]:
    def unit(part: str, activation: str | None, stride: int = 1) -> Unit:
        return Unit(f"{name}.{part}.conv", f"{name}.{part}.bn", activation, stride)

    return [
        *[unit("dw_start", None)] * (name in _WITH_FIRST_DEPTHWISE),
        unit("pw_exp", "relu"),
        *[unit("dw_mid", "relu", stride)] * (name not in _WITHOUT_MIDDLE_DEPTHWISE),
        unit("pw_proj", None),
    ]


MOBILENET_V4 = Backbone(
    Published(
        "timm/mobilenetv4_conv_small.e2400_r224_in1k",
        "331fb803779522b685cf942e15f914fb6741c1eb",
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
    ),
    [
        Unit("conv_stem", "bn1", "relu", stride=2),
        _plain("blocks.0.0", stride=2),
        _plain("blocks.0.1"),
        _plain("blocks.1.0", stride=2),
        _plain("blocks.1.1"),
        *residual_blocks(2, 6, 2, _block),
        *residual_blocks(3, 6, 2, _block),
        _plain("blocks.4.0"),
        Unit("conv_head", "norm_head", "relu", pooled=True),
    ],
    [*(f"blocks.{block}.dw_mid.conv" for block in ("2.0", "2.3", "3.0", "3.2")), "conv_head"],
    [f"blocks.{block}.conv" for block in ("0.1", "1.1", "2.2.pw_proj", "2.5.pw_proj")],
    # From 96 px up, it is more accurate than the others are in the same time.
    sizes=(48, 64, 96, 128, 160, 192, 224),
    slow_sizes=(),
    middle_sizes=(64, 96, 112, 128),
)
