"""Writes keras2.zip: a small model for each kind of layer, and what Keras 2 itself answers.

Run it in an environment of its own, with `tensorflow-cpu==2.15.1`.
"""

import io
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers as k

ACTIVATIONS = [
    *("linear", "relu", "relu6", "elu", "selu", "gelu", "swish", "sigmoid", "softmax"),
    *("log_softmax", "tanh", "leaky_relu", "mish", "softplus", "softsign", "exponential"),
    "hard_sigmoid",
]
SHAPE = (9, 12, 3)


def side_by_side(*options):
    """Each is a layer or a function. Their outputs are flattened and joined."""
    return lambda x: k.Concatenate()([k.Flatten()(each(x)) for each in options])


def rows(layer):
    return lambda x: layer(k.Reshape((9, 36))(x))


def merged(layer):
    return lambda x: layer([x, k.Conv2D(3, 1)(x)])


def nested(frozen):
    """Keras 2 orders a nested model's weights by whether they are trainable."""

    def block():
        return [k.Conv2D(3, 1), k.BatchNormalization(), k.Normalization(), k.Conv2D(3, 1)]

    def build(x):
        deepest = keras.Sequential([keras.Input(SHAPE), *block()])
        inner = keras.Sequential([keras.Input(SHAPE), *block(), deepest, *block()])
        if frozen in ("all", "thawed"):
            inner.trainable = False
        for layer in {"some": inner.layers[:2], "deepest": [deepest]}.get(frozen, []):
            layer.trainable = False
        for layer in [inner.layers[-1], deepest.layers[-1]] if frozen == "thawed" else []:
            layer.trainable = True
        return inner(x, training=False)

    return build


def models():
    return {
        "activations": side_by_side(*map(k.Activation, ACTIVATIONS)),
        "activation-layers": side_by_side(
            *(k.ELU(0.5), k.LeakyReLU(), k.LeakyReLU(0.1), k.PReLU(), k.PReLU(shared_axes=[1, 2])),
            *(k.ReLU(), k.ReLU(1.0, 0.1, 0.2), k.Softmax(), k.Softmax(axis=1)),
        ),
        "convolutions": side_by_side(
            k.Conv2D(4, 3, 2, "same", activation="hard_sigmoid"),
            k.Conv2D(6, (2, 3), dilation_rate=2, groups=3, use_bias=False),
            k.DepthwiseConv2D(3, 2, "same", depth_multiplier=2),
            k.SeparableConv2D(4, 3, padding="same", depth_multiplier=2, dilation_rate=2),
            rows(k.Conv1D(4, 3, padding="causal")),
            k.Dense(2, "relu", kernel_regularizer="l2", activity_regularizer="l1"),
        ),
        "transposed": side_by_side(k.Conv2DTranspose(2, 3, 2, "same"), k.Conv2DTranspose(2, 2, 3)),
        "normalizations": side_by_side(
            *(k.BatchNormalization(), k.BatchNormalization(1, center=False, scale=False)),
            *(k.LayerNormalization(), k.LayerNormalization([1, 2], 0.1), k.UnitNormalization()),
            *(k.GroupNormalization(1), k.GroupNormalization(3), k.Rescaling([1, 2, 3], -0.5)),
        ),
        "normalization": side_by_side(
            *(k.Normalization(), k.Normalization(None), k.Normalization(invert=True)),
            k.Normalization(mean=[0.1, 0.2, 0.3], variance=[1, 2, 3]),
        ),
        "pooling": side_by_side(
            *(k.AveragePooling2D(3, 2, "same"), k.AveragePooling2D(), k.MaxPooling2D(3, 2, "same")),
            *(k.GlobalAveragePooling2D(keepdims=True), k.GlobalMaxPooling2D()),
            *map(rows, [k.MaxPooling1D(), k.GlobalAveragePooling1D(), k.GlobalMaxPooling1D()]),
        ),
        "resizing": side_by_side(
            *(k.Resizing(5, 7, how) for how in ("bilinear", "nearest", "bicubic")),
            *(k.Resizing(14, 15), k.UpSampling2D((1, 2)), k.UpSampling2D(2, None, "bilinear")),
        ),
        "resizing-with-a-crop": side_by_side(
            *(k.Resizing(*size, crop_to_aspect_ratio=True) for size in ((5, 5), (4, 11)))
        ),
        "cropping": side_by_side(
            *(k.CenterCrop(4, 7), k.Cropping2D(((1, 2), (0, 3)))),
            *(k.ZeroPadding2D(((0, 1), (2, 1))), k.Permute((3, 1, 2))),
        ),
        "cropping-to-more": k.CenterCrop(11, 10),
        "merging": side_by_side(
            *map(merged, [k.Add(), k.Average(), k.Maximum(), k.Minimum(), k.Multiply()]),
            *map(merged, [k.Subtract(), k.Concatenate(1)]),
        ),
        "recurrent": side_by_side(
            *map(rows, [k.LSTM(2), k.LSTM(2, "relu", "hard_sigmoid", go_backwards=True)]),
            *map(rows, [k.GRU(2, return_sequences=True), k.GRU(2, reset_after=False)]),
            rows(k.SimpleRNN(2)),
        ),
        "only-for-training": side_by_side(
            *(k.Dropout(0.5), k.SpatialDropout2D(0.5), k.AlphaDropout(0.5), k.GaussianNoise(1)),
            *(k.GaussianDropout(0.5), k.RandomBrightness(0.5), k.RandomContrast(0.5)),
            *(k.RandomFlip(), k.RandomRotation(0.3), k.RandomTranslation(0.2, 0.2)),
            *(k.RandomZoom(0.3), k.RandomHeight(0.2), k.RandomWidth(0.2), k.Identity()),
            k.ActivityRegularization(0.1),
        ),
        "arithmetic": side_by_side(
            keras.applications.mobilenet_v2.preprocess_input,
            lambda x: (2.0 - x) * k.ReLU(6.0)(x + 3.0) / [1.0, 2.0, 3.0],
            lambda x: tf.math.add(x, x),
        ),
        **{f"nested-{n}": nested(n) for n in ("none", "all", "some", "deepest", "thawed")},
        "blue-first": keras.applications.resnet50.preprocess_input,
        "refused-slices": lambda x: x[..., :2],
        "refused-RandomCrop": k.RandomCrop(6, 5),
        "refused-Dot": lambda x: k.Dot(1)([k.Flatten()(x)] * 2),
        "refused-ThresholdedReLU": k.ThresholdedReLU(),
        "refused-renorm": k.BatchNormalization(renorm=True),
        "refused-training": lambda x: k.Dropout(0.5)(x, training=True),
        "refused-time_major": rows(k.LSTM(2, time_major=True)),
        "refused-channels_first": k.GlobalMaxPooling2D("channels_first"),
        "refused-several inputs": lambda x: two_inputs()([x, k.ReLU()(x)]),
    }


def two_inputs():
    inputs = [keras.Input(SHAPE), keras.Input(SHAPE)]
    return keras.Model(inputs, k.Subtract()(inputs))


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


if __name__ == "__main__":
    assert keras.__version__.startswith("2.")
    random = np.random.default_rng(0)
    pixels = random.normal(0, 2, (1, *SHAPE)).astype(np.float32)
    files = {"pixels.npy": npy(pixels)}
    for name, build in models().items():
        entrance = keras.Input(SHAPE)
        model = keras.Model(entrance, build(entrance))
        for weight in (each for each in model.weights if each.dtype.is_floating):
            low = 0.5 if "variance" in weight.name else -1
            weight.assign(np.round(8 * random.uniform(low, 1, weight.shape)) / 8)
        for layer in model.submodules:
            if isinstance(layer, k.Normalization):
                layer.finalize_state()
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model.h5"))
            files[f"{name}.h5"] = path.read_bytes()
            if not name.startswith(("refused", "blue-first")):  # whose slice it cannot save so
                model.save(path := Path(folder, "model.keras"))
                files[f"{name}.keras"] = path.read_bytes()
            if not name.startswith("refused"):
                files[f"{name}.npy"] = npy(model.predict(pixels, verbose=0))
    with zipfile.ZipFile(Path(__file__).with_name("keras2.zip"), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_LZMA)
