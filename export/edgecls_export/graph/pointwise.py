"""Steps that treat each pixel by itself."""

from functools import partial
from typing import Any

import numpy as np

from edgecls.arrays import Floats
from edgecls_export.graph.network import Linear
from edgecls_train.backend import tf


def per_channel(name: str, source: int, channels: int, gain: Any, shift: Any) -> Linear:
    return Linear(
        name=name,
        sources=[source],
        function=partial(tf.nn.depthwise_conv2d, strides=[1] * 4, padding="VALID"),
        kernel=np.full(channels, gain, np.float32).reshape(1, 1, -1, 1),
        bias=np.full(channels, shift, np.float32),
        padded=False,
        depthwise=True,
    )


def across_channels(name: str, source: int, matrix: Floats, bias: Floats | float) -> Linear:
    return Linear(
        name=name,
        sources=[source],
        function=partial(tf.nn.conv2d, strides=1, padding="VALID"),
        kernel=matrix[None, None].astype(np.float32),
        bias=np.full(matrix.shape[1], bias, np.float32),
        padded=False,
        depthwise=False,
    )
