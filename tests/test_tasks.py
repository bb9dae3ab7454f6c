"""The contract that every task meets, from its pictures to a board."""

import csv
import json

import numpy as np
import pytest

import edgecls
from edgecls.modelfile.targets import TARGETS, USUAL_TARGETS
from edgecls.tasks import TASKS, stored_task, take_task
from edgecls_devices.deployment.samples import check_samples, record_samples
from edgecls_train import open_run
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.tasks import TRAININGS
from services import served

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=TASKS)
def trained(request, photos, trained_once):
    if shared := {"classification": "run", "anomaly": "detector"}.get(request.param):
        return request.getfixturevalue(shared)
    arch = next(name for name, each in ARCHITECTURES.items() if each.task == request.param)
    return trained_once(arch + "-of-photos", photos, arch=arch, size=16, epochs=20)


@pytest.fixture
def own_data(trained, photos, parts):
    return {"photos": photos, "parts": parts}[trained.provenance["data"]]


@pytest.fixture(params=USUAL_TARGETS)
def file(request, trained):
    return trained.folder / "export" / TARGETS[request.param].file_for("int8")


def test_each_task_has_its_training():
    assert TASKS.keys() == TRAININGS.keys()


def test_its_run_opens_again_with_a_report(trained):
    assert open_run(trained.folder).task == take_task(stored_task(trained.task)) == trained.task
    report = (trained.folder / "report.html").read_text()
    assert ('class="headline"' in report, "model.int8.onnx" in report) == (True, True)


def test_its_file_has_the_outputs_and_networks_that_it_names(file, trained):
    model = edgecls.load(file)
    pixels = trained.load_examples("validation").pixels()[0]
    assert (model.task.name, list(model.infer(pixels))) == (
        trained.task.name,
        model.manifest.outputs,
    )
    values = {}
    for name, network in model.manifest.networks.items():
        values = model.network(name)(pixels if network.input else next(iter(values.values())))
        assert list(values) == network.outputs


def test_every_way_to_ask_gives_the_same_answer(file, photo, cli):
    model = edgecls.load(file)
    result = model.predict(photo)
    assert result.label == result.guess is not None
    assert result.text(1) in cli("predict", file, photo).stdout
    assert json.loads(cli("predict", file, photo, "--json").stdout) == {
        "input": str(photo),
        **result.to_json(),
    }
    (row,) = csv.DictReader(cli("predict", file, photo, "--csv").stdout.splitlines())
    assert list(row) == ["input", *model.task.columns(1), "error"]
    assert (row["label"], float(row["score"])) == (result.label, round(result.score, 6))
    smoothed = model.task.smoothed([result] * 3, 0)
    assert (smoothed.label, smoothed.score) == (result.label, pytest.approx(result.score))
    with served(file) as service:
        answer = service.post("/predict", content=photo.read_bytes()).json()
    assert answer == {"input": "-", **result.to_json()}


def test_evaluate_finds_the_figure_that_training_did(file, trained, own_data, cli):
    metric = TRAININGS[trained.task.name].metric
    scores = json.loads(cli("evaluate", file, own_data, "--json").stdout)
    assert scores[metric] == pytest.approx(trained.metrics[f"test_{metric}"], rel=0.1)
    assert "on 24 images" in cli("evaluate", file, own_data).stdout


def test_a_board_checks_its_samples(file, tmp_path):
    (tmp_path / "samples").mkdir()
    (tmp_path / "model").write_bytes(file.read_bytes())
    (tmp_path / "job.json").write_text('{"file": "model", "loading": {}}')
    for name, content in record_samples(edgecls.load_scene(file), []).items():
        (tmp_path / "samples" / name).write_bytes(content)
    assert "4 sample images get the expected predictions" in check_samples(tmp_path)
    expected = dict(np.load(tmp_path / "samples/expected.npz"))
    np.savez(
        tmp_path / "samples/expected.npz", **expected | {"scores": 2 * expected["scores"] + 0.3}
    )
    with pytest.raises(edgecls.EdgeclsError, match="a different prediction"):
        check_samples(tmp_path)


def test_another_tasks_options_are_refused(trained, photos, cli):
    others = {"threshold": 1, "normal": "red", "noise": 0.1, "min_accuracy": 0.1}
    foreign = others.keys() - set(trained.task.options)
    assert foreign
    for name in foreign:
        flag = f"--{name.replace('_', '-')}"
        said = cli("evaluate", trained.folder, photos, flag, others[name], status=2).stderr
        assert f"{flag} is not for {trained.task.noun}" in said
