import csv
import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import edgecls
from edgecls.errors import ModelError
from edgecls.modelfile.targets import USUAL_VARIANTS
from edgecls_export import ExportError, export
from edgecls_export.graph.network import Network
from edgecls_export.keras_files.classifier import Usage, from_keras_file
from edgecls_train import open_run, train
from edgecls_train.backend import keras, layers
from edgecls_train.rejection.features import Features
from edgecls_train.rejection.threshold import QUICK_LIMIT, limit_under
from processes import program
from samples import pattern, write_photos
from services import figure, served

pytestmark = pytest.mark.slow

NOISE = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
GRAIN = np.random.default_rng(0).normal(128, 20, (9, 12)).astype(np.uint8)  # which is enlarged
FLAT = [np.full((60, 80, 3), level, np.uint8) for level in (0, 128, 255)]
STRANGE = [*FLAT, NOISE, GRAIN, pattern(60, 40)]


@pytest.fixture(scope="module")
def black(tmp_path_factory):
    Image.fromarray(STRANGE[0]).save(path := tmp_path_factory.mktemp("black") / "black.jpg")
    return path


@pytest.mark.parametrize("name", USUAL_VARIANTS)
def test_every_file_rejects_strange_pictures_and_labels_its_own(name, exported, photos):
    model = edgecls.load(exported / name)
    assert [model.predict(each).reason for each in STRANGE] == ["unfamiliar"] * len(STRANGE)
    assert edgecls.evaluate(model, photos).rejected < 0.1
    assert model.manifest.metrics["rejection_agreement"] > 0.95
    always = edgecls.load(exported / name, always_label=True)
    assert always.predict(NOISE).label == model.predict(NOISE).guess


def test_each_output_of_predict_shows_the_reason(exported, black, photo, tmp_path, cli):
    assert ": unfamiliar (" in cli("predict", exported, black).stdout
    record = json.loads(cli("predict", exported, black, "--json").stdout)
    assert (record["label"], record["reason"], len(record["top"])) == (None, "unfamiliar", 3)
    rows = csv.DictReader(cli("predict", exported, black, photo, "--csv").stdout.splitlines())
    assert [(row["label"], row["reason"]) for row in rows] == [("", "unfamiliar"), ("green", "")]
    as_before = cli("predict", exported, black, "--csv", "--always-label").stdout
    assert as_before.startswith("input,label,score,error\n")
    cli("predict", exported, black, photo, "--save", tmp_path / "saved")
    assert [p.read_bytes() for p in tmp_path.glob("saved/*/*")] == [black.read_bytes()]
    clip = ["-v", "error", "-i", black, tmp_path / "clip.mjpeg"]
    subprocess.run([program("ffmpeg"), *clip], check=True)
    command = f'echo "$EDGECLS_LABEL/$EDGECLS_REASON" > {tmp_path / "told"}'
    cli("predict", exported, tmp_path / "clip.mjpeg", "--on-change", command)
    assert (tmp_path / "told").read_text() == "/unfamiliar\n"


def test_the_service_and_its_page_show_it(exported, black, page):
    with served(exported) as service:
        page.goto(service.url)
        page.set_input_files("#file", black)
        expect(page.locator("#label")).to_have_text("unfamiliar")
        expect(page.locator("#reason")).to_be_visible()
        assert figure(service, "edgecls_unlabelled_total", reason="unfamiliar") == 1


def test_evaluate_expects_another_class_to_be_rejected(exported, tmp_path):
    colours = {"red": (210, 40, 40), "white": (255, 255, 255)}
    scores = edgecls.evaluate(edgecls.load(exported), write_photos(tmp_path, 10, 5, colours))
    assert (scores.count, scores.accuracy) == (10, 1)
    assert scores.unknown["rejected"] >= 0.8


def test_the_accuracy_gate_fails_a_model_that_labels_nothing(exported, black, tmp_path, cli):
    (folder := tmp_path / edgecls.load(exported).predict(black).guess).mkdir()
    shutil.copy(black, folder)
    words = "evaluate", exported, tmp_path, "--min-accuracy", 1
    assert "get no label" in cli(*words, status=1).stderr
    cli(*words, "--always-label")


def test_a_file_with_other_verdicts_is_not_kept(run, tmp_path, monkeypatch):
    def outputs(self, *arguments, real=Network.outputs, **named):
        scores, unfamiliarity = real(self, *arguments, **named)
        return [scores, unfamiliarity * 1e-6]

    monkeypatch.setattr(Network, "outputs", outputs)
    with pytest.raises(ExportError, match="labels made-up images"):
        export(run, formats=["tflite"], out=tmp_path)
    assert list(tmp_path.glob("*.tflite")) == []


def test_a_run_that_has_lost_its_detector_is_not_exported_without_it(run, tmp_path):
    copy = replace(run, folder=shutil.copytree(run.folder, tmp_path / "run"))
    (copy.folder / "rejection.npz").unlink()
    with pytest.raises(ModelError, match=r"rejection\.npz is missing"):
        export(open_run(copy.folder))


def test_a_keras_file_learns_to_reject_from_its_data(run, photos, tmp_path):
    run.load_model().save(path := tmp_path / "mine.keras")
    folder = export(path, data=photos, formats=["tflite"]).folder
    model = edgecls.load(folder)
    assert [model.predict(each).label for each in STRANGE] == [None] * len(STRANGE)
    assert edgecls.evaluate(model, photos).rejected < 0.1


def test_a_class_that_its_data_lacks_is_named(run, photos, tmp_path):
    run.load_model().save(path := tmp_path / "mine.keras")
    data = shutil.copytree(
        photos / "train", tmp_path / "data", ignore=shutil.ignore_patterns("red")
    )
    (warning,) = from_keras_file(path, Usage(data, run.labels)).manifest.warnings
    assert "no images of red" in warning.message


def test_a_class_of_black_frames_is_labelled(photos, tmp_path):
    data, random = shutil.copytree(photos / "train", tmp_path / "data"), np.random.default_rng(0)
    (data / "dark").mkdir()
    for number in range(30):
        frame = random.integers(0, 2 + number // 5, (70, 70, 3), np.uint8)
        Image.fromarray(frame).save(data / f"dark/{number}.png")
    run = train(data, arch="cnn", size=16, epochs=12, out=tmp_path / "run")
    model = edgecls.load(export(run, formats=["tflite"]).folder)
    assert [model.predict(each).label for each in STRANGE[:3:2]] == ["dark", None]


def test_it_reads_an_early_layer_and_the_last_wide_one_of_any_network():
    inner = keras.Sequential(
        [
            keras.Input((56, 56, 3)),
            *(layers.Conv2D(n, 3, 2, "same", name=f"conv_{n}") for n in (8, 16, 24, 32)),
            layers.Flatten(),
            layers.Dense(5, name="logits"),
            layers.Softmax(),
        ]
    )
    pixels = keras.Input((56, 56, 3))
    model = keras.Model(pixels, inner(layers.Rescaling(1 / 255)(pixels)))
    assert Features(model).taps == ["conv_24#0", "conv_32#0"]


@pytest.mark.parametrize(
    ("others", "main", "quick"),
    [
        (10, 97.5, 94.5),
        (95, 97.5, 95),
        (98, 98, 97.5),
        (98.5 * 1.21, 98.5 * 1.1, 97.5),
        (999, 98.5 * 1.25, 97.5),
    ],
)
def test_the_limit_is_as_lenient_as_other_photos_allow(others, main, quick):
    def exceeded_by(share):  # its own pictures score evenly from 0 to 100
        return 100 * (1 - share)

    assert limit_under(others, exceeded_by, quick=False) == pytest.approx(main)
    assert QUICK_LIMIT * limit_under(others, exceeded_by, quick=True) == pytest.approx(quick)
