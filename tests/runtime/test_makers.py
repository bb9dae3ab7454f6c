"""Models and labels as the common tools write them."""

import io
import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import Builder
from onnx import TensorProto, helper
from PIL import Image

import edgecls
from edgecls.errors import DataError, ModelError, OptionError
from edgecls.modelfile.container import with_attachments
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec, centered
from samples import distance, pattern, write_channel_means

# Green, between wider bands of red. A stretch sees more red, and the middle square only green.
BANDS = np.repeat(np.uint8([[[255, 0, 0], [0, 255, 0], [255, 0, 0]]]), 30, axis=1).repeat(30, 0)
NAMES = {0: "red", 1: "green", 2: "blue"}


def edited_onnx(path, change):
    model = onnx.load(write_channel_means(path, [1, 3, 8, 8], last="Softmax"))
    change(model)
    onnx.save(model, path)
    return path


def without_our_manifest(model_file, change=lambda model: None):
    model = schema.ModelT.InitFromPackedBuf(model_file.read_bytes())
    (ours,) = (each for each in model.metadata if each.name == b"edgecls")
    model.buffers[ours.buffer].data = None
    model.metadata.remove(ours)
    change(model)
    (builder := Builder()).Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def test_a_model_with_open_sides_is_given_a_size(faults, cli):
    words = faults / "onnx/dynamic.onnx", faults / "onnx/red.png", "--normalize", "rescale"
    assert "--size 224" in cli("predict", *words, status=2).stderr
    assert json.loads(cli("predict", *words, "--size", "40x24", "--json").stdout)["label"] == "0"
    assert "timed at 224 px" in cli("bench", words[0], "--duration", 0.01).stderr
    with pytest.raises(OptionError, match="takes 32×32 pixels"):
        edgecls.load(faults / "onnx/names.onnx", size=64)


def test_a_tflite_file_with_open_sides_takes_the_size_too(tmp_path):
    def tensor(shape, buffer=0, kind=schema.TensorType.FLOAT32, **more):
        return schema.TensorT(shape, kind, buffer, **more)

    tensors = [
        tensor([1, 1, 1, 3], shapeSignature=[1, -1, -1, 3]),
        tensor([2], 1, schema.TensorType.INT32),
        tensor([1, 3]),
    ]
    mean = schema.OperatorT(
        0, [0, 1], [2], schema.BuiltinOptions.ReducerOptions, schema.ReducerOptionsT()
    )
    code = schema.OperatorCodeT(
        *[schema.BuiltinOperator.MEAN, None, 1, schema.BuiltinOperator.MEAN]
    )
    buffers = [schema.BufferT(), schema.BufferT(np.int32([1, 2]).view(np.uint8))]
    model = schema.ModelT(3, [code], [schema.SubGraphT(tensors, [0], [2], [mean])], buffers=buffers)
    (builder := Builder()).Finish(model.Pack(builder), file_identifier=b"TFL3")
    (tmp_path / "a.tflite").write_bytes(builder.Output())
    loaded = edgecls.load(tmp_path / "a.tflite", size=(12, 6), normalize="symmetric")
    assert (loaded.manifest.input.shape, loaded.predict(BANDS).label) == ((6, 12, 3), "0")


def test_ultralytics_onnx_says_its_names_its_range_and_its_crop(faults):
    model = edgecls.load(faults / "onnx/names.onnx")
    assert [model.predict(each).label for each in (faults / "onnx/red.png", BANDS)] == [
        "red",
        "green",
    ]


@pytest.mark.parametrize(
    ("attached", "text"),
    [("labels.txt", str), ("metadata.json", json.dumps)],
)
def test_so_does_its_tflite_file_old_or_new(attached, text, model_file, tmp_path):
    def write(task):
        said = {"author": "Ultralytics", "task": task, "names": dict(enumerate("abc"))}
        content = with_attachments(
            without_our_manifest(model_file), {attached: text(said).encode()}
        )
        (tmp_path / "a.tflite").write_bytes(content)
        return tmp_path / "a.tflite"

    assert edgecls.load(write("classify")).labels == ["a", "b", "c"]
    with pytest.raises(ModelError, match="its task is 'detect'"):
        edgecls.load(write("detect"))


def test_names_are_read_as_data_and_never_run(tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    path = edited_onnx(
        tmp_path / "a.onnx",
        lambda m: helper.set_model_props(m, {"task": "classify", "names": trap}),
    )
    with pytest.raises(ModelError, match="damaged"):
        edgecls.load(path)
    assert not (tmp_path / "ran").exists()


def test_custom_visions_label_and_dict_of_scores_give_its_answer(tmp_path):
    def as_custom_vision(model):
        names = ["blue", "green", "red"]
        zipped = helper.make_node(
            "ZipMap", ["y"], ["loss"], domain="ai.onnx.ml", classlabels_strings=names
        )
        best = helper.make_node("ArgMax", ["y"], ["best"], axis=1)
        named = helper.make_node(
            "LabelEncoder",
            ["best"],
            ["classLabel"],
            domain="ai.onnx.ml",
            keys_int64s=[0, 1, 2],
            values_strings=names,
        )
        model.graph.node.extend([zipped, best, named])
        model.opset_import.add(domain="ai.onnx.ml", version=2)
        scores = helper.make_map_type_proto(
            TensorProto.STRING, helper.make_tensor_type_proto(1, [])
        )
        del model.graph.output[:]
        model.graph.output.append(
            helper.make_tensor_value_info("classLabel", TensorProto.STRING, [1, 1])
        )
        model.graph.output.append(
            helper.make_value_info("loss", helper.make_sequence_type_proto(scores))
        )
        said = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
        helper.set_model_props(
            model, said | {"CustomVision.Preprocess.CropMethod": "FullImageShorterSide"}
        )

    model = edgecls.load(path := edited_onnx(tmp_path / "a.onnx", as_custom_vision))
    assert [model.predict(each).label for each in (BANDS[:, :30], BANDS)] == ["red", "green"]
    with pytest.raises(OptionError, match="names its own classes"):
        edgecls.load(path, labels=[*NAMES.values()])


@pytest.mark.parametrize("bgr", [False, True])
def test_caffes_normalisation_puts_blue_first_and_takes_off_the_mean(bgr, tmp_path):
    path = write_channel_means(tmp_path / "a.onnx", [1, 8, 8, 3])
    model = edgecls.load(path, normalize="caffe", bgr=bgr)
    powers = np.exp(10 * np.array([104 - 103.939, 117 - 116.779, 124 - 123.68]))
    result = model.predict(np.full((8, 8, 3), (124, 117, 104), np.uint8))
    np.testing.assert_allclose(result.probabilities, powers / powers.sum(), atol=1e-3)


@pytest.mark.parametrize("size", [(400, 300), (300, 500)])
@pytest.mark.parametrize("share", [1, 0.875])
def test_a_center_crop_gives_the_pixels_of_resizing_the_shorter_side_and_cropping(size, share):
    photo, side = Image.fromarray(pattern(*size)), min(size) * share
    left, top = ((each - side) / 2 for each in size)
    wanted = photo.resize((56, 56), box=(left, top, left + side, top + side))
    assert distance(preprocess(photo, centered(InputSpec(56, 56, 3), share)), wanted).mean() < 2


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.zip", zipped("model_unquant.tflite", "labels.txt"), "predict model_unquant.*symmetric"),
        ("a.zip", zipped("keras_model.h5", "labels.txt"), "export keras_model.h5.*--center-crop 1"),
        ("a.zip", zipped("model.json", "weights.bin"), "TensorFlow.js"),
        ("a.keras", zipped("config.json", "model.weights.h5"), "is a Keras model"),
        ("best.pt", zipped("best/data.pkl"), "PyTorch"),
        ("saved_model.pb", b"\x08\x01", "SavedModel"),
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.tflite", b"\n<!DOCTYPE html>", "web page"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_no_model_to_run_gets_its_true_reason(name, content, said, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=said):
        edgecls.load(tmp_path if name == "saved_model.pb" else tmp_path / name)


@pytest.mark.parametrize(
    ("operation", "said"), [("edgetpu-custom-op", "Coral"), ("Old", "current converter")]
)
def test_a_whole_file_that_the_engine_refuses_is_not_called_damaged(
    operation, said, model_file, tmp_path
):
    def unknown(model):
        model.operatorCodes[0] = schema.OperatorCodeT(
            32, operation, 1, schema.BuiltinOperator.CUSTOM
        )

    (tmp_path / "a.tflite").write_bytes(without_our_manifest(model_file, unknown))
    with pytest.raises(ModelError, match=said) as refusal:
        edgecls.load(tmp_path / "a.tflite")
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("tool", ["impulse", "studio-local", "studio-originals", "studio-upload"])
def test_a_labelling_tools_export_has_its_labels(tool, faults):
    dataset = edgecls.read_dataset(faults / "label-tools" / tool)
    targets = np.concatenate([split.targets for split in dataset.splits.values()])
    assert (dataset.labels, np.bincount(targets).tolist()) == (["cat", "dog"], [6, 6])


def test_a_row_with_two_labels_is_named_and_many_are_refused(faults, cli, tmp_path):
    assert "line 5 (img3.jpg: cat and dog)" in cli("check", faults / "label-tools/roboflow").stderr
    copy = shutil.copytree(
        faults / "label-tools/roboflow", tmp_path / "a", copy_function=shutil.copyfile
    )
    table = copy / "train/_classes.csv"
    table.write_text(table.read_text().replace("0, 1", "1, 1"))
    with pytest.raises(DataError, match="rows have several labels"):
        edgecls.read_dataset(table)


def test_a_table_that_cannot_be_read_does_not_make_its_folder_a_class(tmp_path):
    (tmp_path / "pics").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "pics/a.png")
    (tmp_path / "a.csv").write_text("file,colour,shape\na.png,red,round\n")
    with pytest.raises(DataError, match="--label-column"):
        edgecls.read_dataset(tmp_path)
