"""Keras's MobileNetV3-Small with timm's weights: hard-swish and squeeze-excite, as people bring."""

import numpy as np

from edgecls.preprocessing import InputSpec, preprocess
from edgecls.preprocessing.normalizations import NORMALIZATIONS
from edgecls_train.backbones.weights import Published, hub_weights
from edgecls_train.backend import keras, layers

_PUBLISHED = Published(
    "timm/mobilenetv3_small_100.lamb_in1k",
    "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
)
_BLOCKS = [(stage, n) for stage, count in enumerate((1, 2, 3, 2, 3)) for n in range(count)]


def _timm_names():
    names = {"conv": "conv_stem", "conv_bn": "bn1"}
    names |= {"conv_1": "blocks.5.0.conv", "conv_1_bn": "blocks.5.0.bn1"}
    for number, (stage, block) in enumerate(_BLOCKS):
        parts = {"expand": "conv_pw"} if number else {}
        parts |= {"depthwise": "conv_dw", "project": "conv_pwl" if number else "conv_pw"}
        parts |= {f"{part}_bn": f"bn{n}" for n, part in enumerate(parts, 1)}
        parts |= {
            "squeeze_excite_conv": "se.conv_reduce",
            "squeeze_excite_conv_1": "se.conv_expand",
        }
        prefix = f"expanded_conv_{number}_" if number else "expanded_conv_"
        names |= {prefix + ours: f"blocks.{stage}.{block}.{its}" for ours, its in parts.items()}
    return names


def pretrained(size):
    """It takes pictures that are normalised for ImageNet, and gives pooled features."""
    body = keras.applications.MobileNetV3Small(
        (size, size, 3), include_top=False, weights=None, pooling="avg", include_preprocessing=False
    )
    weights, names = hub_weights(_PUBLISHED), _timm_names()
    for layer in (layer for layer in body.layers if layer.weights):
        name = names[layer.name]
        if isinstance(layer, layers.BatchNormalization):
            parts = "weight", "bias", "running_mean", "running_var"
            *values, variance = (weights[f"{name}.{part}"] for part in parts)
            layer.set_weights([*values, variance.astype(float) + 1e-5 - layer.epsilon])
        else:
            axes = (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (2, 3, 1, 0)
            bias = [weights[f"{name}.bias"]] if layer.use_bias else []
            layer.set_weights([weights[f"{name}.weight"].transpose(axes), *bias])
    return body


def classifier(size, split):
    """With a logistic head for two classes, fitted on `split`."""
    from sklearn.linear_model import LogisticRegression

    body, spec = pretrained(size), InputSpec(size, size, 3)
    pixels = np.array([preprocess(picture, spec) for picture in split.pictures], np.float32)
    features = body.predict(NORMALIZATIONS["imagenet"](pixels).astype(np.float32), verbose=0)
    fitted = LogisticRegression(alpha=10, max_iter=1000).fit(features, split.targets)
    head = layers.Dense(2, activation="softmax")
    model = keras.Model(body.input, head(body.output))
    signs = np.array([-0.5, 0.5])
    head.set_weights([fitted.coef_.T * signs, fitted.intercept_ * signs])
    return model
