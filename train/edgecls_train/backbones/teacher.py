"""The teacher, DINOv2-Small: a vision transformer whose features the small networks learn."""

from collections.abc import Callable

import numpy as np

from edgecls.preprocessing.normalizations import IMAGENET_MEAN, IMAGENET_STD
from edgecls_train.backbones.weights import Published, Weights
from edgecls_train.backend import tf

TEACHER = Published(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
_PATCH = 14  # pixels a side
_WIDTH, _HEADS, _BLOCKS = 384, 6, 12
_EPSILON = 1e-6


def build_teacher(weights: Weights, side: int) -> Callable[[tf.Tensor], tf.Tensor]:
    """From uint8 RGB pictures to their features: the class token, and the mean of the patches."""
    grid = side // _PATCH
    count = 1 + grid * grid
    positions = weights["embeddings.position_embeddings"][0]
    trained = round(np.sqrt(len(positions) - 1))
    places = tf.image.resize(positions[1:].reshape(trained, trained, -1), (grid, grid), "bicubic")
    whole = weights["embeddings.cls_token"] + positions[0]
    kernel = weights["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
    bias = weights["embeddings.patch_embeddings.projection.bias"]

    def dense(x: tf.Tensor, name: str) -> tf.Tensor:
        return tf.nn.bias_add(x @ weights[f"{name}.weight"].T, weights[f"{name}.bias"])

    def normalized(x: tf.Tensor, name: str) -> tf.Tensor:
        x -= tf.reduce_mean(x, axis=1, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(x * x, axis=1, keepdims=True) + _EPSILON)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def attention(x: tf.Tensor, name: str) -> tf.Tensor:
        by_head = (-1, count, _HEADS, _WIDTH // _HEADS)
        query, key, value = (
            tf.transpose(tf.reshape(dense(x, f"{name}.attention.{part}"), by_head), (0, 2, 1, 3))
            for part in ("query", "key", "value")
        )
        shares = tf.nn.softmax(tf.matmul(query / by_head[-1] ** 0.5, key, transpose_b=True))
        mixed = tf.reshape(tf.transpose(shares @ value, (0, 2, 1, 3)), (-1, _WIDTH))
        return dense(mixed, f"{name}.output.dense")

    @tf.function(input_signature=[tf.TensorSpec((None, side, side, 3), tf.uint8)], autograph=False)
    def features(pixels: tf.Tensor) -> tf.Tensor:
        x = (tf.cast(pixels, tf.float32) / 255 - IMAGENET_MEAN) / IMAGENET_STD
        x = tf.nn.conv2d(x, kernel, _PATCH, "VALID") + bias + places
        x = tf.reshape(x, (-1, count - 1, _WIDTH))
        x = tf.reshape(tf.concat([tf.zeros_like(x[:, :1]) + whole, x], axis=1), (-1, _WIDTH))
        for block in (f"encoder.layer.{number}" for number in range(_BLOCKS)):
            mixed = attention(normalized(x, f"{block}.norm1"), f"{block}.attention")
            x += mixed * weights[f"{block}.layer_scale1.lambda1"]
            hidden = tf.nn.gelu(dense(normalized(x, f"{block}.norm2"), f"{block}.mlp.fc1"))
            x += dense(hidden, f"{block}.mlp.fc2") * weights[f"{block}.layer_scale2.lambda1"]
        tokens = tf.reshape(normalized(x, "layernorm"), (-1, count, _WIDTH))
        return tf.concat([tokens[:, 0], tf.reduce_mean(tokens[:, 1:], axis=1)], axis=1)

    return features
