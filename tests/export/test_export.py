import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from filelock import FileLock

import edgecls
from edgecls.engines.onnxruntime import open_session
from edgecls.modelfile.targets import USUAL_VARIANTS
from edgecls.modelfile.variants import store_ranking
from edgecls.preprocessing.resize import preprocess
from edgecls_devices.deployment.bundle import Deployment, make_bundle
from edgecls_export import ExportError, export
from edgecls_export.graph.fusion import fuse
from edgecls_export.int8 import attempts
from edgecls_export.subject import from_run
from edgecls_export.targets import convert, tflite
from edgecls_export.verification import Reference
from edgecls_train.backend import keras, layers, tf
from edgecls_train.fit.inference import outputs_of
from samples import BOARD

pytestmark = pytest.mark.slow


@pytest.fixture
def model_file(exported):
    return exported / "model.int8.tflite"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("model.*")}


@pytest.fixture(scope="module")
def useless(photos, tmp_path_factory):
    from edgecls_train import train

    options = {"arch": "mlp", "size": 8, "learning_rate": 1e-9, "fast": True}
    run = train(photos, out=tmp_path_factory.mktemp("run"), **options)
    assert run.fault
    return run.folder


@pytest.mark.parametrize("name", USUAL_VARIANTS)
def test_each_file_answers_as_keras_does_and_carries_its_figures(name, exported, run):
    model, examples = edgecls.load(exported / name), run.load_examples("validation")
    outputs = [model.infer(picture)["scores"] for picture in examples.pixels()]
    tolerance = {"fp32": 1e-4, "fp16": 5e-3, "int8": 0.05}[model.manifest.precision]
    np.testing.assert_allclose(outputs, outputs_of(run.load_model(), examples), atol=tolerance)
    right = np.argmax(outputs, axis=1) == examples.targets
    assert model.manifest.metrics["validation_accuracy"] == pytest.approx(right.mean())
    assert str(run.folder).encode() not in (exported / name).read_bytes()


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_smaller_numbers_make_smaller_files(suffix, exported):
    size = {p: (exported / f"model.{p}.{suffix}").stat().st_size for p in ("fp32", "fp16", "int8")}
    assert size["int8"] < 0.3 * size["fp32"]
    assert size["fp16"] < 0.55 * size["fp32"]


@pytest.fixture(scope="module")
def labelling_all(run, tmp_path_factory):
    """The network alone, without the operations and the output for rejection."""
    plain = replace(run, task=replace(run.task, unfamiliar_above=None))
    return export(plain, int8=True, formats=["tflite"], out=tmp_path_factory.mktemp("plain")).folder


def test_int8_takes_uint8_has_per_channel_weights_and_no_normalising_pass(
    model_file, labelling_all
):
    interpreter = Interpreter(str(model_file))
    (pixels,) = interpreter.get_input_details()
    assert (pixels["dtype"], list(pixels["shape"])) == (np.uint8, [1, 24, 24, 3])
    scales = {
        len(tensor["quantization_parameters"]["scales"])
        for tensor in interpreter.get_tensor_details()
        if tensor["dtype"] == np.int8
    }
    assert scales == {1, 10, 20, 512, 3}
    assert tflite.xnnpack_takes_all(model_file.read_bytes())
    operations = edgecls.load(labelling_all / model_file.name).manifest.operations
    assert not {"MUL", "ADD", "SUB", "CAST"} & operations.keys()


def test_onnx_is_standard(exported):
    for path in (exported / name for name in USUAL_VARIANTS if name.endswith("onnx")):
        onnx.checker.check_model(path, full_check=True)
        assert [each.name for each in onnx.load(path).graph.input] == ["pixels"]


def test_onnx_runs_on_a_cpu_without_vnni(autoencoder, monkeypatch):
    monkeypatch.setattr("edgecls.engines.onnxruntime.cpu_info", dict)
    assert edgecls.evaluate(edgecls.load(autoencoder / "model.int8.onnx"), "digits").mse < 0.05


def test_a_dense_layer_after_a_one_pixel_map_keeps_its_bias_in_onnx():
    pixels = keras.Input((3, 3, 1))
    x = layers.Flatten()(layers.Conv2D(4, 3, activation="relu")(layers.Rescaling(1 / 255)(pixels)))
    model = keras.Model(pixels, layers.Dense(2, bias_initializer="ones")(x))
    run = open_session(convert(fuse(model), "fp32")["onnx"], 1)
    assert list(run(np.zeros((3, 3, 1), np.uint8))["scores"]) == [1, 1]


FIRST_LAYERS = {
    "dense": lambda x: layers.Dense(4)(layers.Flatten()(x)),
    "valid": lambda x: layers.Conv2D(4, 3)(x),
    "same": lambda x: layers.Conv2D(4, 3, padding="same")(x),
    "padded": lambda x: layers.Conv2D(4, 3, 2)(layers.ZeroPadding2D(1)(x)),
}
NORMALIZATIONS = {
    "rescale": (1 / 255, 0.0),
    "centred": (1 / 128, -1.0),
    "per channel": ([0.017, 0.018, 0.016], [-2.1, -2.0, -1.8]),
}


@pytest.mark.parametrize("first", FIRST_LAYERS)
@pytest.mark.parametrize("normalization", NORMALIZATIONS)
def test_folding_is_exact_and_complete_wherever_it_can_be(first, normalization):
    random = np.random.default_rng(0)
    pixels = keras.Input((6, 6, 3))
    x = FIRST_LAYERS[first](layers.Rescaling(*NORMALIZATIONS[normalization])(pixels))
    norm = layers.BatchNormalization()
    model = keras.Model(pixels, layers.ReLU(6.0)(norm(x)))
    norm.set_weights(list(random.uniform(0.5, 2, (4, 4))))
    pictures = random.integers(0, 256, (5, 6, 6, 3)).astype(np.float32)

    network = fuse(model)
    np.testing.assert_allclose(
        network.activations(network.scaled(pictures))[-1], model(pictures), atol=1e-4
    )
    inexact = normalization == "per channel" and first in ("same", "padded")
    assert (network.steps[0].function is tf.identity) != inexact


@pytest.fixture
def ruined_int8(monkeypatch):
    def lower(network, precision, lower=tflite.lower):
        if precision == "int8":
            next(step for step in network.steps if step.activation).range = (0, 1e-4)
        return lower(network, precision)

    monkeypatch.setattr(tflite, "lower", lower)


def test_a_failed_variant_fails_the_export_and_is_not_left(run, exported, tmp_path, ruined_int8):
    folder = shutil.copytree(exported, tmp_path / "out")
    with pytest.raises(ExportError, match=r"model\.int8\.tflite agrees on"):
        export(run, int8=True, out=folder)
    assert not list(folder.glob("*int8*"))
    assert edgecls.load(folder).manifest.precision in ("fp32", "fp16")


def test_a_failed_export_spares_another_runs_models(run, autoencoder, tmp_path, ruined_int8):
    folder = shutil.copytree(autoencoder, tmp_path / "out")
    with pytest.raises(ExportError, match=r"fp32\.tflite would replace"):
        export(run, int8=True, formats=["tflite"], out=folder, replace=True)
    assert contents(folder) == contents(autoencoder) != {}


def test_a_folder_never_mixes_two_runs(run, autoencoder, tmp_path):
    folder = shutil.copytree(autoencoder, tmp_path / "out")
    with pytest.raises(edgecls.EdgeclsError, match=r"holds another model.*--replace"):
        export(run, formats=["onnx"], out=folder)
    assert contents(folder) == contents(autoencoder)
    export(run, formats=["onnx"], out=folder, replace=True)
    assert [path.name for path in folder.glob("model.*")] == ["model.fp32.onnx"]


def test_a_second_export_keeps_the_firsts_files_and_timings(run, exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "out")
    store_ranking(folder, [("model.int8.onnx", "onnxruntime", 1, 1e-9)])
    export(run, formats=["tflite"], out=folder)
    assert edgecls.load(folder).path.name == "model.int8.onnx"


def test_somebody_elses_file_is_not_replaced(run, tmp_path):
    (tmp_path / "model.int8.tflite").write_text("precious")
    with pytest.raises(edgecls.EdgeclsError, match="will not replace it"):
        export(run, out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_an_autoencoder_is_judged_by_its_error(autoencoder, tmp_path, ruined_int8):
    with pytest.raises(ExportError, match="has an error of"):
        export(autoencoder.parent, int8=True, formats=["tflite"], out=tmp_path)


@pytest.mark.parametrize(("count", "changed", "fails"), [(50, 1, False), (4000, 76, True)])
def test_only_a_clear_loss_of_accuracy_fails(count, changed, fails, run, model_file):
    """Both lose about 2 points. One changed answer in 50 does not show it clearly."""
    pool = run.load_examples("training")
    validation = pool[np.arange(count) % len(pool)]
    reference = Reference(replace(from_run(run), calibration=pool[:0], validation=validation), 1)
    spoiled = np.linspace(0, count - 1, changed).astype(int)
    validation.targets[spoiled] = (reference.outputs[spoiled].argmax(axis=1) + 1) % 3
    reference.outputs[spoiled] = np.eye(3)[validation.targets[spoiled]]
    *_, faults = reference.judge(edgecls.load(model_file))
    assert any("loses" in fault for fault in faults) == fails


@pytest.mark.parametrize("flags", [[], ["--replace"]])
def test_a_useless_quick_run_never_replaces_a_good_model(flags, useless, exported, cli, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "models")
    cli("export", useless, "--out", folder, *flags, status=1)
    assert contents(folder) == contents(exported)


def test_a_useless_model_says_so_wherever_it_goes(useless, cli, tmp_path):
    cli("export", useless, "--out", tmp_path, "--format", "tflite")
    assert "no better than guessing" in cli("inspect", tmp_path).stdout
    with pytest.raises(edgecls.EdgeclsError, match=r"no better than guessing.*--force"):
        make_bundle(tmp_path, BOARD, Deployment())


def test_a_folder_is_examined_only_once_it_is_locked(run, autoencoder, tmp_path, monkeypatch):
    """Another export finishes just before this one gets the lock."""
    acquire = FileLock.acquire

    def after_another(lock, *arguments, **options):
        shutil.copy(autoencoder / "model.int8.onnx", tmp_path)
        return acquire(lock, *arguments, **options)

    monkeypatch.setattr(FileLock, "acquire", after_another)
    with pytest.raises(edgecls.EdgeclsError, match="holds another model"):
        export(run, formats=["tflite"], out=tmp_path)
    assert list(contents(tmp_path)) == ["model.int8.onnx"]


def test_int8_that_fails_at_first_is_repaired(run, photos, tmp_path, monkeypatch, caplog):
    """One glaring picture has stretched a layer's range, so that the rest get a level or two."""

    def calibrate(network, examples, calibrate=attempts.calibrate):
        calibrate(network, examples)
        step = next(step for step in network.steps if step.activation)
        step.range = (0, 2000 * step.range[1])

    monkeypatch.setattr(attempts, "calibrate", calibrate)
    export(run, int8=True, formats=["tflite"], out=tmp_path)
    assert "differs too much" in caplog.text
    assert edgecls.evaluate(edgecls.load(tmp_path / "model.int8.tflite"), photos).accuracy > 0.9


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_standard_metadata_alone_gives_the_labels_and_the_normalisation(
    precision, labelling_all, photo, tmp_path
):
    ours = labelling_all / f"model.{precision}.tflite"
    content = ours.read_bytes().replace(b"edgecls", b"another").replace(b"manifest", b"whatever")
    (tmp_path / "a.tflite").write_bytes(content)
    model = edgecls.load(tmp_path / "a.tflite")
    assert model.manifest.normalization == "from its metadata"
    assert model.predict(photo).scores == edgecls.load(ours).predict(photo).scores


@pytest.mark.parametrize(
    "name", ["fp32.tflite", "fp32.onnx", "int8.tflite", "int8.onnx", "fp16.tflite"]
)
def test_a_classifiers_code_is_what_its_last_layer_reads(name, run, exported, photo):
    model, network = edgecls.load(exported / f"model.{name}"), run.load_model()
    pixels = preprocess(photo, run.input)[None].astype(np.float32)
    wanted = keras.Model(network.input, network.layers[-1].input).predict_on_batch(pixels)[0]
    assert np.corrcoef(model.encode(photo), wanted)[0, 1] > (0.9 if "int8" in name else 0.999)
    assert model.predict(photo).label == "green"
