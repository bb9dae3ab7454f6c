import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgecls
from edgecls.errors import DataError, EdgeclsError, ModelError, OptionError
from edgecls_export import export, exporting
from edgecls_train import open_run, train
from edgecls_train.run.checkpoints import Stage
from processes import EDGECLS, running, wait_for

pytestmark = pytest.mark.slow

QUICK = {"arch": "cnn", "size": 12, "epochs": 8}
FULL_DISK = OSError(errno.ENOSPC, "No space left on device")


def weights(run):
    return np.concatenate([each.ravel() for each in run.load_model().get_weights()])


@pytest.fixture(scope="module")
def undisturbed(photos, tmp_path_factory):
    return weights(train(photos, out=tmp_path_factory.mktemp("run"), **QUICK))


@pytest.fixture
def saves(monkeypatch):
    """The titles of the stages as they are saved. `saves.failures` strike at those counts."""

    class Saves(list):
        failures = None

    titles, save = Saves(), Stage.save
    titles.failures = {}

    def counted(stage, arrays):
        if failure := titles.failures.pop(len(titles), None):
            raise failure
        save(stage, arrays)
        titles.append(stage.title)

    monkeypatch.setattr(Stage, "save", counted)
    return titles


def test_a_resumed_run_repeats_no_epoch_and_ends_the_same(
    photos, undisturbed, saves, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    saves.failures = {2: KeyboardInterrupt(), 5: FULL_DISK}
    flags = ["--arch", "cnn", "--size", 12, "--epochs", 8]
    assert "train --resume" in cli("train", photos, *flags, status=1).stderr
    assert "No space left" in cli("train", photos, *flags, "--resume", status=1).stderr
    assert "not a finished run" in cli("export", "runs/photos-cnn", status=1).stderr
    assert "after epoch 5 of 8" in cli("train", "--resume").stderr
    assert len(saves) == 8
    assert np.array_equal(weights(open_run()), undisturbed)
    assert [path.name for path in Path("runs").glob("**/.*")] == []


def test_a_killed_run_goes_on(photos, undisturbed, tmp_path):
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    with running(*EDGECLS, "train", photos, "--out", tmp_path, *flags):
        wait_for(lambda: list(tmp_path.glob(".training/job.json")))
        with pytest.raises(EdgeclsError, match="Another process"):
            train(out=tmp_path, resume=True)
        wait_for(lambda: list(tmp_path.glob(".training/*.npz")))
    assert np.array_equal(weights(train(out=tmp_path, resume=True)), undisturbed)


@pytest.mark.usefixtures("shallow_backbones")
def test_a_search_goes_on_from_its_last_step(photos, saves, tmp_path):
    whole = train(photos, out=tmp_path / "whole", fast=True)
    steps = saves[:]
    assert len(steps) > 1
    saves.failures = {len(steps) + 1: KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        train(photos, out=tmp_path / "cut", fast=True)
    assert np.array_equal(weights(train(out=tmp_path / "cut", resume=True)), weights(whole))
    assert saves == steps * 2


def test_other_flags_or_pictures_are_refused_and_cost_no_progress(photos, saves, tmp_path):
    data, out = shutil.copytree(photos, tmp_path / "data"), tmp_path / "run"
    saves.failures = {1: KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        train(data, out=out, **QUICK)
    with pytest.raises(EdgeclsError, match="Add --resume"):
        train(data, out=out, **QUICK)
    with pytest.raises(OptionError, match="started with --epochs 8, not 9"):
        train(out=out, resume=True, epochs=9)
    (data / "train/red/0.jpg").unlink()
    with pytest.raises(DataError, match="have changed"):
        train(out=out, resume=True)
    assert list(out.glob(".training/*.npz"))


def test_an_export_that_was_cut_short_is_refused_and_then_goes_on(run, tmp_path, monkeypatch):
    replace = Path.replace

    def cut_short(path, target):
        if Path(target) == tmp_path / "model.fp16.tflite":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", cut_short)
        export(run, fp16=True, formats=["tflite"], out=tmp_path)
    with pytest.raises(ModelError, match="cut short"):
        edgecls.load(tmp_path)
    monkeypatch.setattr(exporting, "convert", None)
    export(run, fp16=True, formats=["tflite"], out=tmp_path)
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"model.fp16.tflite", "model.fp32.tflite"}


def test_a_loss_that_is_no_number_is_said_and_leaves_no_run(photos, tmp_path):
    mine = tmp_path / "mine.py"
    mine.write_text("def huge(picture):\n    return (picture + 1) * 1e35\n")
    with pytest.raises(EdgeclsError, match="NaN"):
        train(photos, out=tmp_path / "run", normalize=f"{mine}:huge", learning_rate=10, **QUICK)
    assert not (tmp_path / "run").exists()


def test_a_model_that_only_guesses_is_said_to_and_not_exported(cli, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (600, 4, 4), np.uint8)
    np.savez(tmp_path / "noise.npz", x=noise, y=np.arange(600) % 3 == 0)
    flags = ["--arch", "mlp", "--epochs", 2, "--out", tmp_path / "run"]
    said = cli("train", tmp_path / "noise.npz", *flags, status=1).stderr
    assert "no better than guessing" in said
    assert "always answering '0' gets 66.7%" in (tmp_path / "run/report.html").read_text().replace(
        "&#39;", "'"
    )
    assert "not exported" in cli("export", tmp_path / "run", status=1).stderr
    assert not (tmp_path / "run/export").exists()
    cli("export", tmp_path / "run", "--force", "--format", "tflite")


ON_TWO_DEVICES = """
import dataclasses, json, sys
import tensorflow as tf

halves = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)
from edgecls_train import train
from edgecls_train.backbones import BACKBONES
from edgecls_train.scenes import looks
from edgecls_train.search import pool

pool._ENOUGH_TO_JUDGE_ALONE, looks._FURTHEST = 6, 0  # so that there is one fit, and no folds
whole = BACKBONES["mobilenetv2"]  # its first layers take the same path, in a quarter of the time
BACKBONES["mobilenetv2"] = dataclasses.replace(whole, cuts=whole.cuts[:2])
photos, out = sys.argv[1:]
runs = [
    train(photos, out=f"{out}/a", arch="tiny", normalize="minmax", size=12, epochs=14),
    train(photos, out=f"{out}/b", arch="mobilenetv2", size=32, epochs=1),
]
print(json.dumps([run.metrics["test_accuracy"] for run in runs]))
"""


def test_several_devices_share_the_work(photos, tmp_path):
    command = [sys.executable, "-c", ON_TWO_DEVICES, photos, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "Training on CPU:0, CPU:1" in result.stderr, result.stderr
    assert min(json.loads(result.stdout or "[0]")) > 0.8, result.stderr
