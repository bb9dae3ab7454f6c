import json
import shutil

import h5py
import numpy as np
import pytest

import edgecls
from edgecls.errors import EdgeclsError, ModelError, OptionError
from edgecls_export import export
from edgecls_train.backend import keras, layers

pytestmark = pytest.mark.slow

RGB = ["red", "green", "blue"]


def colour_detector(x):
    """Logits for red, green and blue: how much the most of each stands out."""
    contrast = layers.Conv2D(3, 1)
    x = contrast(x)
    contrast.set_weights([(9 * np.eye(3) - 3)[None, None], np.zeros(3)])
    return layers.GlobalMaxPooling2D()(x)


def test_a_nested_branching_keras_model_passes_verification(photos, tmp_path):
    keras.utils.set_random_seed(0)
    inner = keras.Input((16, 16, 3))
    side = layers.SeparableConv2D(3, 3, padding="same", activation="swish")(inner)
    side = layers.BatchNormalization(scale=False)(layers.Concatenate()([side, inner]))
    side = layers.Conv2D(3, 3, padding="same", dilation_rate=2)(side) * 0.01
    body = keras.Model(inner, colour_detector(layers.Activation("relu")(inner + side)))
    front = [keras.Input((16, 16, 3)), layers.RandomFlip(), layers.Rescaling(1 / 255)]
    keras.Sequential([*front, body, layers.Dropout(0.5)]).save(tmp_path / "mine.keras")

    folder = export(tmp_path / "mine.keras", int8=True, data=photos, labels=RGB).folder
    assert folder == tmp_path / "mine-export"
    for path in (folder / f"model.int8.{suffix}" for suffix in ("tflite", "onnx")):
        assert edgecls.evaluate(edgecls.load(path), photos).accuracy == 1
    with pytest.raises(EdgeclsError, match=r"no better than guessing.*order of --labels"):
        export(tmp_path / "mine.keras", data=photos)


def test_one_sigmoid_gives_two_classes_and_normalisation_is_asked_for(photos, tmp_path):
    pixels, head = keras.Input((8, 8, 3)), layers.Dense(1, activation="sigmoid")
    model = keras.Model(pixels, head(colour_detector(pixels)))
    head.set_weights([np.array([[2.0], [0], [0]]), np.array([-4.0])])
    model.save(tmp_path / "mine.h5")
    with pytest.raises(OptionError, match="Give --normalize"):
        export(tmp_path / "mine.h5", data=photos)
    options = {"labels": ["other", "red"], "normalize": "rescale", "formats": ["tflite"]}
    loaded = edgecls.load(export(tmp_path / "mine.h5", data=photos, **options).folder)
    options["labels"] = ["rest", "red"]
    again = export(
        tmp_path / "mine.h5", data=photos, **options | {"formats": ["onnx"], "replace": True}
    ).folder
    assert [path.name for path in again.glob("model.*")] == ["model.fp32.onnx"]
    assert [loaded.predict(photos / "test" / name / "0.jpg").label for name in RGB] == [
        "red",
        "other",
        "other",
    ]


def layer(kind, name, inbound=None, **config):
    nodes = {"inbound_nodes": [[[inbound, 0, 0, {}]]]} if inbound else {}
    return {"class_name": kind, "config": {"name": name, "trainable": True, **config}, **nodes}


def write_keras2(path, config, weights):
    with h5py.File(path, "w") as file:
        file.attrs.update(model_config=json.dumps(config), keras_version="2.4.0")
        for name, arrays in weights.items():
            group = file.create_group(f"model_weights/{name}")
            group.attrs["weight_names"] = [key.encode() for key in arrays]
            for key, array in arrays.items():
                group[key] = np.float32(array)
    return path


def test_a_file_shaped_like_teachable_machines(cli, photos, tmp_path):
    """Nested Sequentials, a depthwise layer with `groups`, and weights in Keras 2's order."""
    shape = {"batch_input_shape": [None, 16, 16, 3]}
    members = [
        layer("InputLayer", "in", **shape),
        layer("BatchNormalization", "bn/1", "in", axis=[3], epsilon=0.0),
        layer("DepthwiseConv2D", "depthwise", "bn/1", kernel_size=[1, 1], groups=1, use_bias=False),
        layer("Conv2D", "conv", "depthwise", filters=3, kernel_size=[1, 1], use_bias=False),
    ]
    body = layer("Functional", "model1", layers=members, output_layers=[["conv", 0, 0]])
    head = layer("Dense", "dense", units=3, activation="softmax", use_bias=False)
    parts = [
        layer("InputLayer", "input", **shape),
        layer("Sequential", "one", layers=[body, layer("GlobalMaxPooling2D", "pool")]),
        layer("Sequential", "two", layers=[head]),
    ]
    one = {
        "gamma": [2] * 3,
        "beta": [0] * 3,
        "depthwise": np.ones((1, 1, 3, 1)),
        "kernel": (3 * np.eye(3) - 1)[None, None],
        "mean": [0] * 3,
        "variance": [4] * 3,
    }
    weights = {"one": one, "two": {"kernel": 2 * np.eye(3)}}
    path = write_keras2(
        tmp_path / "keras_model.h5", layer("Sequential", "all", layers=parts), weights
    )
    (labels := tmp_path / "labels.txt").write_text("0 red\n1 green\n2 blue\n")
    flags = ["--data", photos, "--labels", labels, "--normalize", "symmetric", "--out", tmp_path]
    cli("export", path, "--int8", "--format", "tflite", *flags)
    assert edgecls.evaluate(edgecls.load(tmp_path / "model.int8.tflite"), photos).accuracy == 1


@pytest.mark.parametrize("name", ["a.keras", "a.h5", "keras2.h5"])
def test_code_in_a_file_is_never_run(name, photos, tmp_path):
    mark = tmp_path / "ran"
    trap = eval(f"lambda x: (open({str(mark)!r}, 'w').close(), x)[1]")
    model = keras.Sequential([keras.Input((8, 8, 3)), layers.Lambda(trap), layers.Flatten()])
    if name == "keras2.h5":
        code = model.layers[0].get_config()["function"]["config"]["code"]
        members = [
            layer("Lambda", "trap", function=[code, None, None], batch_input_shape=[None, 8, 8, 3])
        ]
        write_keras2(tmp_path / name, layer("Sequential", "all", layers=members), {})
    else:
        model.save(tmp_path / name)
    mark.unlink(missing_ok=True)
    with pytest.raises(ModelError, match="Lambda layer"):
        export(tmp_path / name, data=photos, normalize="none")
    assert not mark.exists()


def test_mlperf_tinys_resnet_exports_to_int8_and_agrees_with_its_makers_file(data, tmp_path):
    source, pets = data / "models/mlperf-tiny/pretrainedResnet.h5", data / "catsdogs/train"
    some = shutil.copytree(pets, tmp_path / "pets", ignore=lambda _, names: sorted(names)[250:])
    export(source, int8=True, data=some, normalize="none", out=tmp_path)
    files = tmp_path / "model.int8.onnx", source.with_name("pretrainedResnet_quant.tflite")
    photos = sorted(pets.glob("*/*"))[::10]
    labels = ([r.label for r in edgecls.load(file).predict_many(photos)] for file in files)
    assert np.mean(np.equal(*labels)) > 0.85


def test_a_model_trained_on_opencvs_pictures_takes_blue_first(photos, tmp_path):
    pixels = keras.Input((8, 8, 3))
    keras.Model(pixels, colour_detector(pixels)).save(tmp_path / "mine.keras")
    options = {"data": photos, "labels": RGB[::-1], "normalize": "rescale", "formats": ["tflite"]}
    folder = export(tmp_path / "mine.keras", int8=True, bgr=True, **options).folder
    assert edgecls.evaluate(edgecls.load(folder), photos).accuracy == 1


def test_a_sigmoid_for_each_class_is_refused_as_in_other_formats(photos, tmp_path):
    pixels = keras.Input((8, 8, 3))
    scores = layers.Activation("sigmoid")(colour_detector(pixels))
    keras.Model(pixels, scores).save(tmp_path / "mine.keras")
    with pytest.raises(ModelError, match="sigmoid for each class"):
        export(tmp_path / "mine.keras", data=photos, normalize="rescale")


def test_a_normalization_layer_for_0_to_1_does_not_stand_for_raw_pixels(photos, tmp_path):
    pixels = keras.Input((8, 8, 3))
    x = layers.Normalization(mean=0.45, variance=0.05)(pixels)
    keras.Model(pixels, colour_detector(x)).save(tmp_path / "mine.keras")
    with pytest.raises(OptionError, match="Give --normalize"):
        export(tmp_path / "mine.keras", data=photos)
