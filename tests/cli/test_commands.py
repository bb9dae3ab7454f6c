import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import edgecls
from edgecls import read_dataset
from edgecls.cli import COMMANDS
from edgecls.latency.timing import STAGES, lap
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from samples import encoded


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name, cli):
    assert f"  edgecls {name}" in cli(name, "--help").stdout.partition("Example:")[2]


@pytest.mark.slow
def test_demo_runs_the_commands_that_it_shows(cli, tmp_path):
    result = cli("demo", "--out", tmp_path / "demo")
    shown = [line.split()[2] for line in result.stderr.splitlines() if line.startswith("$ ")]
    assert shown == ["train", "export", "evaluate", "bench"]
    assert float(result.stdout.split("\naccuracy ")[1].split("%")[0]) > 95


def test_predict_reports_a_bad_picture_and_goes_on(cli, model_file, photo):
    result = cli("predict", model_file, "absent.jpg", photo, "--json", "--top", 2, status=1)
    bad, good = map(json.loads, result.stdout.splitlines())
    assert list(bad) == ["input", "error"]
    assert list(good) == ["input", "label", "score", "top"]
    assert (good["top"][0], len(good["top"])) == ({"label": "green", "score": good["score"]}, 2)


def test_predict_takes_folders_and_stdin(cli, stored_export, photo):
    lines = cli(
        "predict", stored_export, "-", photo.parent, stdin=photo.read_bytes()
    ).stdout.splitlines()
    assert len(lines) == 9
    assert lines[0].startswith("-: green ")


def test_a_low_score_gets_no_label(cli, model_file):
    grey = encoded(np.full((30, 30), 120, np.uint8), "PNG")
    result = cli("predict", model_file, "-", "--min-score", 1, "--json", stdin=grey)
    assert json.loads(result.stdout)["label"] is None


def test_a_name_like_a_formula_stays_text_in_csv(cli, model_file, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(photo, '=cmd("a,b").jpg')
    (row,) = csv.DictReader(io.StringIO(cli("predict", model_file, ".", "--csv").stdout))
    assert (row["input"], row["label"]) == ('\'=cmd("a,b").jpg', "green")


def test_evaluate_scores_the_test_split_or_else_everything(cli, model_file, photos):
    scores = json.loads(cli("evaluate", model_file, photos, "--json").stdout)
    assert (scores["count"], scores["per_class"]["red"]["count"]) == (24, 8)
    assert scores["accuracy"] == np.trace(scores["confusion"]) / 24 > 0.9
    assert "on 90 images" in cli("evaluate", model_file, photos / "train").stdout


def test_evaluate_matches_classes_by_name(cli, model_file, photos, tmp_path):
    shutil.copytree(photos / "test" / "red", tmp_path / "red")
    assert "accuracy 100.00% on 8" in cli("evaluate", model_file, tmp_path).stdout


def test_evaluate_leaves_out_a_few_bad_files_and_refuses_many(cli, model_file, photos, tmp_path):
    folder = shutil.copytree(photos / "test" / "red", tmp_path / "red")
    (folder / "bad-0.jpg").touch()
    assert "on 8 images" in cli("evaluate", model_file, tmp_path).stdout
    for number in 1, 2:
        (folder / f"bad-{number}.jpg").touch()
    assert "3 of the 11" in cli("evaluate", model_file, tmp_path, status=1).stderr


def test_evaluate_takes_opencv_arrays_with_labels(cli, model_file, photos, tmp_path):
    split = read_dataset(photos).splits["test"]
    pixels = np.array([preprocess(path, InputSpec(48, 48, 3)) for path in split.pictures])
    np.savez(tmp_path / "a.npz", x=pixels[..., ::-1], y=2 - split.targets)
    (tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbfred\r\ngreen \r\nblue\r\n\r\n")
    for labels in "red, green, blue", tmp_path / "labels.txt":
        result = cli(
            "evaluate", model_file, tmp_path / "a.npz", "--bgr", "--labels", labels, "--json"
        )
        assert json.loads(result.stdout)["accuracy"] > 0.9


def test_evaluate_gives_an_autoencoders_error(cli, autoencoder):
    scores = json.loads(cli("evaluate", autoencoder, "digits", "--json").stdout)
    model, digits = edgecls.load(autoencoder), edgecls.read_dataset("digits").splits["test"]
    mse = np.mean([(model.infer(each)["scores"] - each / 255) ** 2 for each in digits.pictures])
    assert (scores["mse"], scores["psnr"]) == pytest.approx((mse, -10 * np.log10(mse)), rel=1e-4)
    assert scores["count"] == 360


def test_inspect_gives_the_manifest(cli, exported):
    model_file = exported / "model.int8.tflite"
    about = json.loads(cli("inspect", model_file, "--json").stdout)
    assert about.keys() >= {"format_version", "task", "architecture", "parameters", "metrics"}
    assert (about["labels"], about["input"]["width"]) == (["blue", "green", "red"], 24)
    assert "2 CONV_2D" in cli("inspect", model_file).stdout


def test_bench_splits_the_time_into_stages(cli, model_file, photo):
    report = json.loads(cli("bench", model_file, photo.parent, "--json").stdout)
    (result,) = report["results"]
    assert list(result["stages_ms"]) == ["decode", "resize", "infer"]
    assert result["photo_work"]["encoded_bytes"] == np.mean(
        [path.stat().st_size for path in photo.parent.iterdir()]
    )
    assert result["peak_rss_mb"] < 200  # not this process, which holds TensorFlow
    assert report["machine"]["cores"] >= 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["predict", "absent.tflite", "a.jpg"], 1, "absent.tflite: No such file"),
        (["predict", __file__, "a.jpg"], 1, "not a TFLite or ONNX model"),
        (["inspect", "."], 1, "holds no exported model"),
        (["train", "absent"], 1, "absent does not exist"),
        (["train", "."], 1, "holds no images"),
        (["train", "digits", "--arch", "vgg"], 2, "Choose from: "),
        (["export", "."], 1, "not a finished run"),
    ],
)
def test_a_mistake_gets_one_line(arguments, status, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (line,) = cli(*arguments, status=status).stderr.strip().splitlines()
    assert message in line


def test_bench_gives_each_stage_its_own_time(model_file, photo):
    ticks = iter([0, 1, 3, 7])
    clocks = lap(edgecls.load_scene(model_file), photo.read_bytes(), clock=lambda: next(ticks))
    assert dict(zip(STAGES, np.diff(clocks), strict=True)) == {"decode": 1, "resize": 2, "infer": 4}


@pytest.mark.parametrize("name", ["9.41\u202fAM.jpg", "猫\u3000犬.jpg", "👩\u200d🔧\xa0a.jpg"])
def test_predict_prints_a_files_real_name(name, cli, model_file, photo, tmp_path):
    shutil.copy(photo, path := tmp_path / name)
    for flags in [], ["--csv"]:
        assert str(path) in cli("predict", model_file, path, *flags).stdout


@pytest.mark.parametrize("version", [1, 2])
def test_inspect_gives_the_version_that_the_file_has(version, cli):
    folder = Path(__file__).parents[1] / f"stored/format-{version}"
    assert json.loads(cli("inspect", folder, "--json").stdout)["format_version"] == version
