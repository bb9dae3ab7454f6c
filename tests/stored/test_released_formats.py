"""Each folder here was written by a release. Never write one again: add the next."""

import json
from pathlib import Path

import pytest

import edgecls
from edgecls_export import export

HERE = Path(__file__).parent
FOLDERS = pytest.mark.parametrize("folder", sorted(HERE.glob("format-*")))


def assert_answers_as_recorded(model_file, folder):
    recorded = json.loads((folder / "scores.json").read_text())
    scores = edgecls.load(model_file).predict(folder / "green.jpg").scores
    assert scores == pytest.approx(recorded, abs=0.02)


@FOLDERS
@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_released_model_answers_as_it_did(folder, suffix):
    assert_answers_as_recorded(folder / "export" / f"model.int8.{suffix}", folder)


@FOLDERS
def test_a_released_run_still_exports(folder, tmp_path):
    export(folder, int8=True, formats=["tflite"], out=tmp_path)
    assert_answers_as_recorded(tmp_path / "model.int8.tflite", folder)


@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*/autoencoder")))
@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_released_autoencoder_keeps_its_verdict_and_code(folder, suffix):
    recorded, photo = json.loads((folder / "answer.json").read_text()), folder.parent / "green.jpg"
    model = edgecls.load(folder / "export" / f"model.int8.{suffix}")
    assert model.predict(photo).label == recorded["label"]
    assert model.predict(photo).score == pytest.approx(recorded["score"], rel=0.05)
    assert model.encode(photo) == pytest.approx(recorded["code"], abs=0.05)
