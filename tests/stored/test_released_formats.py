"""Each folder here was written by a release. Never write one again: add the next."""

import json
from pathlib import Path

import pytest

import edgecls
from edgecls_export import export

pytestmark = pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")))


def assert_answers_as_recorded(model_file, folder):
    recorded = json.loads((folder / "scores.json").read_text())
    scores = edgecls.load(model_file).predict(folder / "green.jpg").scores
    assert scores == pytest.approx(recorded, abs=0.02)


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_released_model_answers_as_it_did(folder, suffix):
    assert_answers_as_recorded(folder / "export" / f"model.int8.{suffix}", folder)


def test_a_released_run_still_exports(folder, tmp_path):
    export(folder, int8=True, formats=["tflite"], out=tmp_path)
    assert_answers_as_recorded(tmp_path / "model.int8.tflite", folder)
