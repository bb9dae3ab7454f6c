import csv
import json
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import edgecls
from edgecls.tasks.scores.roc import area_under_roc
from edgecls_export import export
from edgecls_train import train
from edgecls_train.fit.confidence import upper_limit
from samples import distance

pytestmark = pytest.mark.slow

FORMATS = pytest.mark.parametrize("suffix", ["tflite", "onnx"])


@pytest.fixture(scope="module")
def digits():
    return edgecls.read_dataset("digits").splits


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    run = train(
        "digits", arch="conv-autoencoder", normal="0", code_size=5, size=(10, 7), epochs=40, out=out
    )
    return export(run, int8=True).folder


@FORMATS
def test_codes_tell_digits_apart_and_decode_to_the_same_pictures(suffix, autoencoder, digits):
    model = edgecls.load(autoencoder / f"model.int8.{suffix}")
    known, asked = (np.array([*map(model.encode, digits[n].pictures)]) for n in ("train", "test"))
    nearest = KNeighborsClassifier(1).fit(known, digits["train"].targets)
    assert nearest.score(asked, digits["test"].targets) > 0.8
    picture = digits["test"].pictures[0]
    assert distance(model.decode(asked[0]), model.predict(picture).pixels).max() <= 1
    in_float = edgecls.load(autoencoder / "model.fp32.tflite").encode(picture)
    assert np.abs(asked[0] - in_float).max() < 0.05 * in_float.max()


def test_the_halves_are_standard_models_that_any_zip_reader_finds(detector):
    onnx.checker.check_model(detector / "model.int8.onnx", full_check=True)
    with zipfile.ZipFile(detector / "model.int8.onnx") as archive:
        encoder, decoder = (onnx.load_from_string(archive.read(n)) for n in archive.namelist())
    assert [end.name for end in (*encoder.graph.output, *decoder.graph.input)] == ["code"] * 2
    assert "ConvTranspose" not in {node.op_type for node in encoder.graph.node}


@pytest.mark.parametrize("name", ["codes.npy", "codes.csv"])
def test_encode_and_reconstruct_go_there_and_back(name, detector, photos, cli, tmp_path):
    folder, codes = photos / "test", tmp_path / name
    cli(
        "encode",
        detector,
        folder,
        "absent.jpg",
        "--out",
        codes,
        "--plot",
        tmp_path / "map.png",
        status=1,
    )
    if name.endswith(".csv"):
        rows = list(csv.DictReader(codes.read_text().splitlines()))
        assert (len(rows), rows[0]["label"], list(rows[0])[-1]) == (25, "blue", "code_4")
    else:
        assert np.isnan(np.load(codes)).all(axis=1).tolist() == [False] * 24 + [True]
    cli("reconstruct", detector, codes, "--out", tmp_path / "a", status=1)
    cli("reconstruct", detector, folder, "--out", tmp_path / "b")
    first = tmp_path / "a" / ("0.png" if name.endswith(".csv") else "codes-0.png")
    assert distance(Image.open(first), Image.open(tmp_path / "b/0.png")).max() <= 1
    assert [len(list((tmp_path / each).iterdir())) for each in "ab"] == [25, 25]
    assert Image.open(tmp_path / "b/sheet.png").height > Image.open(tmp_path / "a/sheet.png").height
    assert Image.open(tmp_path / "map.png").width > 500


def test_wrong_codes_and_classifiers_are_refused(detector, model_file, photo, cli, tmp_path):
    np.save(tmp_path / "wide.npy", np.zeros((2, 6)))
    assert (
        "5 finite numbers" in cli("reconstruct", detector, tmp_path / "wide.npy", status=2).stderr
    )


@FORMATS
def test_other_digits_are_anomalies_in_int8_as_in_float(suffix, detector, digits):
    models = [edgecls.load(detector / f"model.{each}.{suffix}") for each in ("int8", "fp32")]
    scores = edgecls.evaluate(models[0], "digits")
    assert (scores.auroc > 0.97, scores.detected > 0.85, scores.false_alarms < 0.2) == (True,) * 3
    labels = ([r.label for r in model.predict_many(digits["test"].pictures)] for model in models)
    assert np.mean(np.equal(*labels)) >= 0.99
    assert models[0].task.threshold != models[1].task.threshold


def test_predict_gives_a_verdict_a_heat_map_and_takes_another_threshold(
    detector, digits, cli, tmp_path
):
    zero = digits["train"].pictures[digits["train"].targets == 0][3, ..., 0]
    marked = zero.copy()
    marked[:2, -2:] = 255
    for name, pixels in ("clean", zero), ("marked", marked):
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")

    def labels(*flags):
        lines = cli("predict", detector, *sorted(tmp_path.glob("*.png")), "--json", *flags).stdout
        return [json.loads(line)["label"] for line in lines.splitlines()]

    assert labels("--heatmaps", tmp_path / "maps") == ["normal", "anomaly"]
    assert labels("--threshold", 99) == ["normal", "normal"]
    heat = np.asarray(Image.open(tmp_path / "maps/marked.png"), int)
    redness = heat[..., 0] - heat[..., 2]
    assert redness[5, -5] > 200 > 50 > redness[-5, 5]


def test_a_class_called_good_is_the_normal_one(photos, tmp_path):
    (tmp_path / "data").mkdir()
    for name, colour in ("Good", "green"), ("scratched", "red"):
        (tmp_path / "data" / name).symlink_to(photos / "train" / colour)
    run = train(tmp_path / "data", arch="autoencoder", fast=True, out=tmp_path / "run")
    assert (run.task.normal, len(run.load_examples("training"))) == ("Good", 27)


def test_a_denoiser_removes_noise(tmp_path, cli):
    run = train("digits", arch="autoencoder", denoise=True, epochs=60, batch_size=64, out=tmp_path)
    export(run, int8=True, formats=["tflite"])
    result = cli(
        "evaluate", run.folder / "export/model.int8.tflite", "digits", "--noise", 0.3, "--json"
    )
    assert json.loads(result.stdout)["gain_db"] > 2


@pytest.mark.parametrize("count", [10, 40, 1000])
def test_the_threshold_gives_about_the_stated_share_of_false_alarms(count):
    random = np.random.default_rng(0)
    alarms = [
        random.lognormal(size=500) > upper_limit(random.lognormal(size=count), 0.025, count)
        for _ in range(200)
    ]
    assert 0.015 < np.mean(alarms) < 0.04


def test_auroc_is_scikit_learns():
    normal, anomalous = np.random.default_rng(0).integers(0, 9, (2, 50)) + np.array([[0], [2]])
    expected = roc_auc_score([0] * 50 + [1] * 50, [*normal, *anomalous])
    assert area_under_roc(normal, anomalous) == pytest.approx(expected)
