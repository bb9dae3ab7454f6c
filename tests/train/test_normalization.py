import numpy as np
import pytest

from edgecls.errors import EdgeclsError
from edgecls.preprocessing.normalizations import NORMALIZATIONS
from edgecls_export.graph.fusion import fuse
from edgecls_export.targets import convert
from edgecls_train.backend import keras
from edgecls_train.normalization.layer import find_normalization, normalization_layer

pytestmark = pytest.mark.slow

PICTURES = np.random.default_rng(0).integers(0, 230, (3, 6, 8, 3), np.uint8)
FLAT = np.full((1, 6, 8, 3), 77, np.uint8)


def stretch(picture):
    picture = picture.astype(np.float32)
    return (picture - np.min(picture)) / (np.max(picture) - np.min(picture))


def in_place(picture):
    alias = picture
    picture /= 127.5
    picture -= [1, 0.9, 0.8]
    picture **= 2
    return alias


def caffe(picture):
    picture = picture[..., ::-1].copy()
    picture[..., 0] -= 103.9
    picture[:, :, 2] = picture[:, :, 2] - 123.7
    return picture


def masked(picture):
    picture = np.array(picture, dtype=np.float32)
    picture[(picture > 200) | (picture < 10)] = 0
    return np.clip(picture, 20, 180, out=picture)


FUNCTIONS = {
    **NORMALIZATIONS,
    "stretch": stretch,
    "in place": in_place,
    "caffe": caffe,
    "masked": masked,
    "symmetric stretch": lambda p: stretch(p) * 2 - 1,
    "per channel": lambda p: (p - p.mean(axis=(0, 1))) / p.std((0, 1), ddof=1),
    "per pixel": lambda p: p / p.sum(axis=-1, keepdims=True),
    "per row": lambda p: p - p.max(1)[:, None] + np.amin(p, axis=0),
    "clip": lambda p: (p / 100).clip(max=2) + np.clip(p, p.mean(), None),
    "where": lambda p: np.where(p.std() > 0, (p - p.mean()) / p.std(), 0.5),
    "gamma": lambda p: (p / 255) ** 0.45 + 2 ** (p / 255) - np.sqrt(p) + abs(p - 100) ** 3 / 1e6,
    "logarithms": lambda p: np.log1p(p) + np.log10(p + 1) - np.log2(p + 2) + np.exp(-p / 50),
    "log of zero": lambda p: np.log(np.maximum(p - 77, 0)),
    "integers": lambda p: (p / 16).astype(np.uint8) + p // 32 + (p > 128).astype("float32"),
    "guarded": lambda p: np.divide(p, np.ptp(p), out=np.zeros_like(p), where=np.ptp(p) != 0),
}


def expected(function, pictures):
    with np.errstate(all="ignore"):
        results = np.array([function(picture.astype(np.float32)) for picture in pictures])
    return np.where(np.isfinite(results), results, 0)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_gives_numpys_result_in_keras_and_in_both_engines(name, tmp_path):
    from edgecls.engines import litert, onnxruntime

    pixels = keras.Input(PICTURES.shape[1:])
    normalized = normalization_layer(FUNCTIONS[name], PICTURES[:1], name)(pixels)
    size = PICTURES[0].size
    unchanged = keras.layers.Dense(size, kernel_initializer="identity")
    keras.Model(pixels, unchanged(keras.layers.Flatten()(normalized))).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    files = convert(fuse(model), "fp32")
    sessions = litert.open_session(files["tflite"], 1), onnxruntime.open_session(files["onnx"], 1)

    pictures = np.concatenate([PICTURES, FLAT])
    wanted = expected(FUNCTIONS[name], pictures).reshape(-1, size)
    for run in (
        lambda picture: model(picture[None].astype(np.float32))[0],
        lambda picture: sessions[0](picture)["scores"],
        lambda picture: sessions[1](picture)["scores"],
    ):
        np.testing.assert_allclose([run(each) for each in pictures], wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "constant"),
    [("rescale", True), ("imagenet", True), ("minmax", False), ("caffe", False), ("masked", False)],
)
def test_only_a_constant_scale_and_offset_becomes_a_rescaling(name, constant):
    layer = normalization_layer(FUNCTIONS[name], PICTURES, name)
    assert isinstance(layer, keras.layers.Rescaling) == constant


def through_a_view(picture):
    red = picture[..., 0]
    red -= 100
    return picture


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p: p / np.percentile(p, 99), r"numpy\.percentile cannot be traced"),
        (lambda p: p - np.median(p), r"numpy\.median cannot"),
        (lambda p: np.sin(p), r"numpy\.sin cannot"),
        (lambda p: p.cumsum(), r"\.cumsum cannot"),
        (lambda p: p / 255 if p.max() > 1 else p, "numpy.where"),
        (lambda p: p / float(p.max()), r"float\(\)"),
        (lambda p: p.mean(axis=2), "must keep it"),
        (lambda p: None, "must return"),
        (lambda p: p + np.random.default_rng().normal(0, 50, p.shape), "differs from the function"),
        (through_a_view, "differs from the function"),
        (lambda p: p - [1, 2], "failed on a float32 image"),
    ],
)
def test_what_cannot_be_traced_is_named(function, message):
    with pytest.raises(EdgeclsError, match=message):
        normalization_layer(function, PICTURES, "mine.py:f")


@pytest.mark.parametrize(
    ("source", "choice", "message"),
    [
        ("", "zscore", "Choose from: rescale, symmetric"),
        ("", "absent.py:f", "does not exist"),
        ("g = 1", "mine.py:f", "defines no function 'f'"),
        ("import nothing_like_it", "mine.py:f", "ModuleNotFoundError"),
    ],
)
def test_a_wrong_choice_is_explained(source, choice, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(EdgeclsError, match=message):
        find_normalization(choice)
