"""The built-in ways from pixels to what a network takes. Each has one float32 picture, 0 to 255."""

from collections.abc import Callable
from typing import Any

import numpy as np

Normalization = Callable[[Any], Any]

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_STD = np.array([0.229, 0.224, 0.225])
_CAFFE_MEAN = np.array([103.939, 116.779, 123.68])  # blue first


def _imagenet(picture: Any) -> Any:
    if picture.shape[-1] == 1:
        return (picture / 255 - IMAGENET_MEAN.mean()) / IMAGENET_STD.mean()
    return (picture / 255 - IMAGENET_MEAN) / IMAGENET_STD


def _caffe(picture: Any) -> Any:
    if picture.shape[-1] == 1:
        return picture - _CAFFE_MEAN.mean()
    return picture[..., ::-1] - _CAFFE_MEAN


NORMALIZATIONS: dict[str, Normalization] = {
    "rescale": lambda picture: picture / 255,
    "symmetric": lambda picture: picture / 127.5 - 1,
    "none": lambda picture: picture * 1,
    "imagenet": _imagenet,
    "caffe": _caffe,
    "minmax": lambda picture: (picture - picture.min()) / (picture.max() - picture.min()),
    "standardize": lambda picture: (picture - picture.mean()) / picture.std(),
}
ASK_FOR_NORMALIZATION = (
    "Give --normalize as in its training: rescale (0 to 1), symmetric (−1 to 1, as for Teachable "
    "Machine and MobileNet), none (0 to 255), imagenet (as for PyTorch's models) or caffe (as for "
    "Keras's ResNet50 and VGG)"
)
