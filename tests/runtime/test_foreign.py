import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto

import edgecls
from edgecls.errors import ModelError, OptionError
from edgecls.modelfile.container import ModelFile
from edgecls.modelfile.foreign.metadata import read_metadata
from edgecls.modelfile.labels import parse_labels
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from samples import write_channel_means


@pytest.fixture
def coral(data):
    return data / "models/coral/mobilenet_v1_0.5_160_quant.tflite"


@pytest.mark.parametrize("flags", [[], ["--normalize", "symmetric"], ["--normalize", "none"]])
def test_corals_mobilenet_names_the_cat(flags, coral, cli):
    labels, cat = (coral.with_name(name) for name in ("imagenet_labels.txt", "cat.bmp"))
    answer = json.loads(cli("predict", coral, cat, "--labels", labels, "--json", *flags).stdout)
    assert "cat" in answer["label"]
    assert 0.3 < answer["score"] <= 1


def test_the_onnx_zoos_network_reads_mnist_once_its_normalisation_is_given(data, cli):
    model = data / "models/onnx-zoo/mnist-12.onnx"
    assert "Give --normalize" in cli("evaluate", model, data / "mnist", status=2).stderr
    result = cli("evaluate", model, data / "mnist", "--normalize", "rescale", "--json")
    assert json.loads(result.stdout)["accuracy"] >= 0.985
    about = json.loads(cli("inspect", model, "--json").stdout)
    assert (about["input"]["channels"], about["normalization"]) == (1, "unknown")
    assert json.loads(cli("bench", model, "--profile", "--json").stdout)["operations"]["shares"]


def test_an_int8_input_takes_its_range_from_the_file(data):
    model = edgecls.load(data / "models/mlperf-tiny/pretrainedResnet_quant.tflite")
    results = model.predict_many(sorted(data.glob("catsdogs/train/cats/*"))[:100])
    assert [result.label for result in results].count("3") > 40  # CIFAR-10's cat
    with pytest.raises(OptionError, match="does not suit"):
        edgecls.load(model.path, normalize="rescale")


@pytest.mark.parametrize("shape", [[1, 6, 8, 3], ["batch", 3, 6, 8]])
@pytest.mark.parametrize("last", [None, "Softmax", "LogSoftmax"])
@pytest.mark.parametrize("kind", [TensorProto.FLOAT, TensorProto.FLOAT16])
def test_any_layout_and_ending_gives_the_same_probabilities(shape, last, kind, photo, tmp_path):
    path = write_channel_means(tmp_path / "a.onnx", shape, kind, last)
    result = edgecls.load(path, labels=["r", "g", "g"], normalize="symmetric").predict(photo)
    powers = np.exp(10 * (preprocess(photo, InputSpec(6, 8, 3)) / 127.5 - 1).mean(axis=(0, 1)))
    np.testing.assert_allclose(result.probabilities, powers / powers.sum(), atol=1e-3)
    assert result.labels == ["r", "g", "g (2)"]


@pytest.mark.parametrize("last", [None, "Sigmoid"])
def test_one_output_is_the_second_of_two_classes(last, tmp_path):
    path = write_channel_means(tmp_path / "a.onnx", [1, 6, 8, 3], last=last, outputs=1)
    model = edgecls.load(path, labels=["dark", "light"], normalize="symmetric")
    results = [model.predict(np.full((6, 8, 3), level, np.uint8)) for level in (100, 155)]
    assert [(r.label, round(r.score, 2)) for r in results] == [("dark", 0.9), ("light", 0.9)]


def test_what_is_no_classifier_or_has_other_labels_is_refused(model_file, tmp_path):
    with pytest.raises(ModelError, match="takes one grey or RGB image"):
        edgecls.load(
            write_channel_means(tmp_path / "a.onnx", [1, 3, 8, 8], TensorProto.INT64),
            normalize="none",
        )
    with pytest.raises(OptionError, match="3 classes, and there are 2 labels"):
        edgecls.load(
            write_channel_means(tmp_path / "b.onnx", [1, 6, 8, 3]),
            labels=["a", "b"],
            normalize="none",
        )
    with pytest.raises(OptionError, match="its own labels, size, crop and normalisation"):
        edgecls.load(model_file, normalize="rescale")


@pytest.mark.parametrize("share", [0.001, 0.3, 0.99])
def test_another_tools_file_that_is_cut_short_is_refused(share, coral, data, tmp_path):
    for path in coral, data / "models/onnx-zoo/mnist-12.onnx":
        (tmp_path / "cut").write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        with pytest.raises(ModelError, match="cut short"):
            edgecls.load(tmp_path / "cut", normalize="none")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("cat\r\ndog \r\n\r\n", ["cat", "dog"]),
        ("0 Class 1\n1 Class 2\n", ["Class 1", "Class 2"]),
        ("  1: dog\n  0: cat, tabby", ["cat, tabby", "dog"]),
        ("1 a\n2 b\n3 c", ["a", "b", "c"]),
        ("1 euro\n2 euro", ["1 euro", "2 euro"]),
        ("0 kg\n1 kg", ["0 kg", "1 kg"]),
        ("1 star\n2 stars\n3 stars", ["1 star", "2 stars", "3 stars"]),
        ("1 day\n2 weeks\n3 months", ["1 day", "2 weeks", "3 months"]),
        ("0 can\n1 cane\n2 cups", ["can", "cane", "cups"]),
        ("0 boxes\n1 box", ["0 boxes", "1 box"]),
        ("2 legs\n4 legs\n1 wheel", ["2 legs", "4 legs", "1 wheel"]),
        ("2 legs\n3 eyes\n1 wheel", ["2 legs", "3 eyes", "1 wheel"]),
        ("0\n1", ["0", "1"]),
    ],
)
def test_labels_come_with_or_without_an_index(text, labels):
    assert parse_labels(text) == labels


def test_an_empty_labels_file_is_an_error(cli, model_file, photo, tmp_path):
    (tmp_path / "labels.txt").write_text("\n")
    for labels in tmp_path / "labels.txt", "a,,b":
        assert "empty" in cli("predict", model_file, photo, "--labels", labels, status=2).stderr


def test_blue_first_comes_from_the_files_metadata(faults):
    assert edgecls.load(faults / "onnx/bgr.onnx").predict(faults / "onnx/red.png").label == "2"


@pytest.mark.parametrize("shape", [[1, 6, 8, 3], [1, 3, 6, 8]])
def test_blue_first_can_be_asked_for(shape, cli, photos, tmp_path):
    path = write_channel_means(tmp_path / "a.onnx", shape)
    flags = ["--normalize", "symmetric", "--labels", "blue,green,red", "--bgr", "--json"]
    assert json.loads(cli("evaluate", path, photos, *flags).stdout)["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("last", "outputs", "message"),
    [("Sigmoid", 3, "sigmoid for each class"), ("Relu", 256, "look like features")],
)
def test_what_gives_no_single_label_is_refused(last, outputs, message, tmp_path):
    path = write_channel_means(tmp_path / "a.onnx", [1, 6, 8, 3], last=last, outputs=outputs)
    with pytest.raises(ModelError, match=message):
        edgecls.load(path, normalize="symmetric")


@given(at=st.integers(-400, -1) | st.integers(0, 1500), value=st.integers(0, 255))
def test_damaged_tflite_metadata_is_read_or_refused(at, value, model_file):
    content = bytearray(model_file.read_bytes())
    content[at if at < 0 else content.index(b"M001") - 4 + at % 500] = value
    try:
        labels = read_metadata(ModelFile(model_file, bytes(content), None), None).labels
    except ModelError as error:
        assert "damaged" in str(error)
    else:
        assert labels in (["blue", "green", "red"], None)
