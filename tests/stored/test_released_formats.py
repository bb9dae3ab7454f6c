"""Each folder here was written by a release. Never write one again: add the next.

Format 3's classifier and detector hold the first layers of timm's MobileNetV4 and V2 (Apache-2.0).
"""

import json
import shutil
from pathlib import Path

import pytest

import edgecls
from edgecls.tasks import TASKS

HERE = Path(__file__).parent
FOLDERS = pytest.mark.parametrize("folder", [HERE / "format-1", HERE / "format-2"])


def assert_answers_as_recorded(model_file, folder):
    recorded = json.loads((folder / "scores.json").read_text())
    scores = edgecls.load(model_file).predict(folder / "green.jpg").scores
    assert scores == pytest.approx(recorded, abs=0.02)


@FOLDERS
@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_released_model_answers_as_it_did(folder, suffix):
    assert_answers_as_recorded(folder / "export" / f"model.int8.{suffix}", folder)


@FOLDERS
@pytest.mark.slow
def test_a_released_run_still_exports(folder, tmp_path):
    from edgecls_export import export

    export(folder, int8=True, formats=["tflite"], out=tmp_path)
    assert_answers_as_recorded(tmp_path / "model.int8.tflite", folder)


@pytest.mark.parametrize("folder", [HERE / "format-2/autoencoder"])
@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_released_autoencoder_keeps_its_verdict_and_code(folder, suffix):
    recorded, photo = json.loads((folder / "answer.json").read_text()), folder.parent / "green.jpg"
    model = edgecls.load(folder / "export" / f"model.int8.{suffix}")
    assert model.predict(photo).label == recorded["label"]
    assert model.predict(photo).score == pytest.approx(recorded["score"], rel=0.05)
    assert model.encode(photo) == pytest.approx(recorded["code"], abs=0.05)


def test_a_format_1_autoencoder_gives_its_error_and_asks_for_a_new_export(cli):
    folder, photo = HERE / "format-1/autoencoder", HERE / "format-1/green.jpg"
    recorded = json.loads((folder / "answer.json").read_text())
    model = edgecls.load(folder / "export/model.int8.tflite")
    assert model.predict(photo).mse == pytest.approx(recorded["mse"], rel=0.05)
    assert model.predict(photo).label is None
    assert "mse" in cli("predict", model.path, photo).stdout
    with pytest.raises(edgecls.EdgeclsError, match="Export its run again"):
        model.encode(photo)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.slow
def test_a_released_autoencoders_run_exports_whatever_its_settings_were_called(version, tmp_path):
    from edgecls_export import export

    folder = shutil.copytree(HERE / f"format-{version}/autoencoder", tmp_path / "run")
    record = json.loads((folder / "run.json").read_text())
    record["settings"]["since_renamed"] = record["settings"].pop("learning_rate")
    (folder / "run.json").write_text(json.dumps(record))
    export(folder, formats=["tflite"], out=tmp_path)
    answer = edgecls.load(tmp_path / "model.fp32.tflite").predict(HERE / "format-1/green.jpg")
    assert answer.label in ("normal", "anomaly")


def assert_answers_as_in_format_3(model_file, task):
    """The classifier has two stages, and rejects all but the green photo."""
    recorded = json.loads((HERE / "format-3" / task / "answers.json").read_text())
    model = edgecls.load(model_file)
    for photo, then in recorded[model_file.name].items():
        now = model.predict(HERE / "format-3" / photo).to_json()
        assert (now.keys(), now["label"]) == (then.keys(), then["label"])
        for figure in then.keys() & {"score", "unfamiliarity", "threshold"}:
            assert now[figure] == pytest.approx(then[figure], rel=0.1, abs=0.05)


@pytest.mark.parametrize("task", TASKS)
def test_each_tasks_files_of_format_3_answer_as_they_did(task):
    files = [*HERE.glob(f"format-3/{task}/export/model.*")]
    assert {".tflite", ".onnx"} == {file.suffix for file in files}
    for file in files:
        assert_answers_as_in_format_3(file, task)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_each_tasks_run_of_format_3_opens_whole_and_exports(task, tmp_path):
    from edgecls_export import export
    from edgecls_train import open_run

    run = open_run(HERE / "format-3" / task)
    assert len(run.load_past().learned) == len(run.load_examples("training"))
    export(run, formats=["tflite"], out=tmp_path)
    assert_answers_as_in_format_3(tmp_path / "model.fp32.tflite", task)
