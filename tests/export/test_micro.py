import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import edgecls
from edgecls_devices import Memory
from edgecls_export import ExportError, export
from edgecls_export.graph.fusion import fuse
from edgecls_export.int8.ranges import calibrate
from edgecls_export.micro.entrance import with_integer_entrance
from edgecls_export.micro.interpreter import least_arena, open_session
from edgecls_export.targets import convert
from edgecls_train import train
from edgecls_train.backend import keras, layers
from edgecls_train.data.examples import Examples
from edgecls_train.memory import estimate_memory
from processes import program

pytestmark = pytest.mark.slow
pytest.importorskip("tflite_micro")

NAME = "model.micro.tflite"
SMALL_BOARD = """
description = "A small board"
model = ""
core = "cortex-m7"
system = ""
costs_per_ms = 1e5
basis = "a guess"
ram_kb = 50
flash_kb = 150
"""


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    (path := tmp_path_factory.mktemp("profile") / "small.toml").write_text(SMALL_BOARD)
    return str(path)


@pytest.fixture(scope="module")
def trained(photos, board, tmp_path_factory):
    return train(photos, device=board, fast=True, out=tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def written(trained):
    return export(trained, formats=["micro"])


def test_the_search_keeps_within_the_memory_and_does_not_underrate_it(trained, written):
    (variant,) = written.variants
    needed = Memory(variant.arena_bytes / 1000, variant.size_bytes / 1000)
    assert trained.memory == Memory(50, 150)
    assert estimate_memory(trained.load_model(), trained.input.shape, 3).holds(needed)
    assert trained.memory.holds(needed)
    assert {path.name for path in written.folder.iterdir()} == {NAME, "model.h"}


def test_every_tensor_is_an_integer_and_every_operation_runs_on_an_npu(written, tmp_path):
    tensors = Interpreter(str(written.folder / NAME)).get_tensor_details()
    assert {each["dtype"] for each in tensors} == {np.int8, np.int32}
    said = subprocess.check_output(
        [program("vela"), written.folder / NAME, "--output-dir", tmp_path], text=True
    )
    assert "CPU operators = 0 " in said


def test_the_runtime_answers_as_tflite_micro_does_and_both_reject(written, photos, photo):
    model, arena = edgecls.load(written.folder), written.variants[0].arena_bytes
    session = open_session(model.file.content, arena)
    pictures = [*sorted(photos.glob("test/*/*")), np.zeros((9, 9, 3), np.uint8)]
    for each in model, model.through(lambda _: session):
        labels = [each.predict(picture).label for picture in pictures]
        assert (
            np.mean([a == b.parent.name for a, b in zip(labels, pictures[:-1], strict=False)])
            > 0.85
        )
        assert labels[-1] is None
    assert model.encode(photo).std() > 0
    with pytest.raises(RuntimeError):
        open_session(model.file.content, arena - 16)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_header_compiles_for_a_cortex_m(language, written):
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
    command = [program("arm-none-eabi-gcc"), "-mcpu=cortex-m7", *warnings, "-x", language]
    done = subprocess.run(
        [*command, "-c", "-", "-o/dev/null"], input=b'#include "model.h"\n', cwd=written.folder
    )
    assert done.returncode == 0
    numbers = re.search(
        r"(?s)unused\)\) = \{\n(\d.*?),\n\};", (written.folder / "model.h").read_text()
    )
    assert bytes(map(int, numbers[1].split(","))) == (written.folder / NAME).read_bytes()


def test_rejection_is_left_out_where_only_that_does_not_fit(trained, written, tmp_path):
    tight = replace(trained, memory=Memory(50, written.variants[0].size_bytes / 1000 - 1))
    (variant,) = export(tight, formats=["micro"], out=tmp_path).variants
    manifest = edgecls.load(tmp_path).manifest
    assert (manifest.outputs, manifest.warnings[-1].kind) == (["scores"], "no-rejection")
    assert "no rejection" in variant.notes
    assert "EDGECLS_REJECTS 0" in (tmp_path / "model.h").read_text()


def test_a_file_that_does_not_fit_is_not_kept_and_nor_is_its_header(trained, written, tmp_path):
    shutil.copytree(written.folder, tmp_path, dirs_exist_ok=True)
    plain = replace(trained.task, unfamiliar_above=None)
    with pytest.raises(ExportError, match="and the board has 5 kB of RAM"):
        export(replace(trained, memory=Memory(5, 150), task=plain), formats=["micro"], out=tmp_path)
    assert not [*tmp_path.iterdir()]


def test_somebody_elses_header_is_not_replaced(trained, tmp_path, cli):
    (tmp_path / "model.h").write_text("mine")
    said = cli("export", trained.folder, "--format", "micro", "--out", tmp_path, status=1).stderr
    assert ("is not from edgecls" in said, (tmp_path / "model.h").read_text()) == (True, "mine")


def test_another_runs_header_is_kept_even_without_its_model_file(written, run, tmp_path):
    shutil.copy(written.folder / "model.h", tmp_path)
    with pytest.raises(edgecls.EdgeclsError, match=r"holds another model: model\.h"):
        export(run, out=tmp_path)


def test_beside_other_files_it_is_never_the_one_that_a_folder_means(written, exported, tmp_path):
    shutil.copy(written.folder / NAME, tmp_path)
    shutil.copy(exported / "model.fp32.onnx", tmp_path)
    assert edgecls.load(tmp_path).path.name == "model.fp32.onnx"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"arch": "tiny", "normalize": "minmax"},
            "normalisation minmax cannot be done in integers",
        ),
        ({"arch": "tiny", "normalize": "standardize"}, "standardize cannot be done in integers"),
        ({"arch": "cnn"}, "and small has 50 kB of RAM and 150 kB of flash"),
        ({"arch": "mobilenetv4", "fast": True}, "No network fits in small's 50 kB of RAM"),
        ({"arch": "autoencoder"}, "makes only classifiers"),
    ],
)
def test_what_cannot_work_is_refused_before_training(options, message, photos, board, tmp_path):
    with pytest.raises(edgecls.EdgeclsError, match=message):
        train(photos, device=board, out=tmp_path, **options)
    assert not [*tmp_path.rglob("*.npz")]


def test_other_tasks_and_emulation_are_refused(detector, photo, model_file, cli):
    assert (
        "is for classifiers" in cli("export", detector.folder, "--format", "micro", status=2).stderr
    )
    said = cli("predict", model_file, photo, "--device", "esp32-s3", status=1).stderr
    assert "is a microcontroller" in said


def network_after(*first):
    keras.utils.set_random_seed(0)
    rest = layers.Conv2D(4, 3, padding="same"), layers.GlobalAveragePooling2D(), layers.Dense(3)
    x = pixels = keras.Input((8, 8, 3))
    for layer in (*first, *rest):
        x = layer(x)
    return keras.Model(pixels, x)


def test_a_normalisation_in_several_steps_runs_in_integers():
    scaling = layers.Normalization(mean=[0.4, 0.5, 0.6], variance=[0.1, 0.2, 0.05])
    model = network_after(layers.Rescaling(1.0), layers.Rescaling(1 / 255), scaling)
    pixels = np.random.default_rng(0).integers(0, 256, (32, 1, 1, 3), np.uint8)
    pixels = np.ascontiguousarray(np.broadcast_to(pixels, (32, 8, 8, 3)))
    network = with_integer_entrance(fuse(model, gated=True), "none")
    calibrate(network, Examples.of(pixels, np.zeros(32, np.intp)))
    content = convert(network, "int8", ["micro"])["micro"]
    run = open_session(content, least_arena(content))
    wanted = model(pixels).numpy()
    np.testing.assert_allclose(
        [run(each)["scores"] for each in pixels], wanted, atol=0.05 * wanted.std()
    )


def test_an_operation_that_tflite_micro_lacks_is_named():
    model = network_after(layers.Rescaling(1 / 255), layers.Conv2D(4, 3, activation="softplus"))
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 8, 3), np.uint8)
    calibrate(network := fuse(model), Examples.of(pixels, np.zeros(8, np.intp)))
    with pytest.raises(edgecls.EdgeclsError, match=r"needs the operation (EXP|LOG)"):
        convert(network, "int8", ["micro"])
