"""A quick network in front of the main one, from the search to a board."""

import json
import os
import shutil
import zipfile

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import edgecls
from edgecls.preprocessing.resize import preprocess
from edgecls_devices import find_profile, find_speed
from edgecls_devices.deployment.samples import check_samples, record_samples
from edgecls_devices.emulation import count_instructions, prepare
from edgecls_export import ExportError, export, exporting
from edgecls_train import open_run, train
from edgecls_train.search import rounds
from edgecls_train.search.plans import Plan

pytestmark = pytest.mark.slow


def two_small_networks(trials, *_):
    """The quick one sees the middle, and is unsure of a third of the pictures."""
    named = {str(trial.candidate): trial for trial in trials}
    quick = named["mobilenetv4, 8 of 46 layers, 64 px of the middle"]
    limit = float(np.quantile(quick.scores.max(axis=1), 1 / 3))
    return Plan(named["mobilenetv4, 8 of 46 layers, 128 px"], quick, limit)


@pytest.fixture(scope="module")
def pair(photos, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rounds, "_allows_two_stages", lambda *_: True)
        patch.setattr(rounds, "choose", two_small_networks)
        run = train(photos, fast=True, out=tmp_path_factory.mktemp("pair"))
    export(run, int8=True)
    return run


@pytest.fixture(params=["tflite", "onnx"])
def model(request, pair):
    return edgecls.load(pair.folder / f"export/model.int8.{request.param}")


@pytest.fixture(scope="module")
def files(photos):
    return sorted(photos.glob("test/*/*"))


def test_easy_pictures_get_the_quick_answer_and_the_rest_the_main_one(model, files):
    spec, infer = model.quick
    assert (spec.shape, spec.crop) == ((64, 64, 3), (0.125, 0.125, 0.75, 0.75))
    passed = []
    for file in files:
        first = infer(preprocess(file, spec))
        easy = first["scores"].max() >= model.task.pass_on_below
        passed.append(not (easy and first["unfamiliarity"] <= model.task.pass_on_above))
        expected = model.infer(preprocess(file, model.manifest.input)) if passed[-1] else first
        assert np.array_equal(model.predict(file).probabilities, expected["scores"])
    assert 0 < np.mean(passed) < 1
    (timing,) = edgecls.bench(model.path, files, seconds=0.01)
    assert timing.passed_on == np.mean(passed)


def test_what_is_unfamiliar_goes_on_to_be_rejected(model):
    noise = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    for frame in noise, 0 * noise, 0 * noise + 255:
        assert model.look(frame)[1].shape == model.manifest.input.shape
        assert model.predict(frame).reason == "unfamiliar"
        assert edgecls.load(model.path, always_label=True).predict(frame).label


def test_evaluate_and_training_score_the_pair_as_it_runs(pair, files, photos):
    model = edgecls.load(pair.folder / "export/model.fp32.tflite")
    scores = edgecls.evaluate(model, photos)
    assert sorted(scores.scores) == sorted(model.predict(file).score for file in files)
    assert scores.accuracy == pair.metrics["test_accuracy"]
    assert scores.rejected == pair.metrics["test_rejected"]


def test_a_bare_engine_runs_the_main_network_and_a_zip_reader_finds_the_quick_one(pair, photo):
    path = pair.folder / "export/model.int8.tflite"
    model = edgecls.load(path)
    contents = zipfile.ZipFile(path).read("quick.tflite"), path.read_bytes()
    for content, (spec, _) in zip(contents, model.stages, strict=True):
        interpreter = Interpreter(model_content=content)
        interpreter.allocate_tensors()
        interpreter.set_tensor(
            interpreter.get_input_details()[0]["index"], preprocess(photo, spec)[None]
        )
        interpreter.invoke()
        scores = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        assert model.labels[scores.argmax()] == "green"


def test_the_run_its_report_and_inspect_tell_of_both_networks(pair, cli):
    assert open_run(pair.folder).quick == pair.quick
    assert "which is the worst case" in (pair.folder / "report.html").read_text()
    assert "quick (mobilenetv4, 8 of 46 layers, 64×64×3)" in cli("inspect", pair.folder).stdout


def test_bench_gives_the_share_the_worst_case_and_the_work_done(pair, photos, cli, tmp_path):
    words = "bench", pair.folder / "export/model.int8.tflite", photos / "test", "--duration", 0.01
    assert "% of these images. The worst case" in cli(*words).stdout
    (board := tmp_path / "board.json").write_text(cli(*words, "--json").stdout)
    (result,) = json.loads(board.read_text())["results"]
    main = edgecls.load(words[1]).manifest.work["outputs"]
    expected = pair.quick.work["outputs"] + result["passed_on"] * main
    assert result["network_work"]["outputs"] == pytest.approx(expected)
    assert find_speed(str(board)).network_costs_per_ms > 0


@pytest.mark.skipif("EDGECLS_EMULATE" not in os.environ, reason="needs EDGECLS_EMULATE")
def test_an_emulated_board_counts_both_stages(pair, files):
    path = pair.folder / "export/model.int8.tflite"
    (count,) = count_instructions(prepare(find_profile("pi4")), [path], files)
    assert count.passed_on == pytest.approx(
        edgecls.bench(path, files, seconds=0.01)[0].passed_on, abs=0.2
    )
    assert count.instructions["total"] < count.worst_instructions < 5 * count.instructions["total"]


def test_a_board_checks_the_quick_network_too(model, tmp_path):
    (tmp_path / "samples").mkdir()
    shutil.copy(model.path, tmp_path / "model")
    (tmp_path / "job.json").write_text('{"file": "model", "loading": {}}')
    for name, content in record_samples(edgecls.Scene.of(model), []).items():
        (tmp_path / "samples" / name).write_bytes(content)
    expected = dict(np.load(tmp_path / "samples/expected.npz"))
    wrong = {"quick_scores": expected["quick_scores"] + 0.3}
    np.savez(tmp_path / "samples/expected.npz", **expected | wrong)
    with pytest.raises(edgecls.EdgeclsError, match="a different prediction"):
        check_samples(tmp_path)


@pytest.mark.parametrize("repairable", [True, False])
def test_a_wrong_quick_network_is_tried_again_and_never_shipped(
    repairable, pair, tmp_path, monkeypatch
):
    attempts, asked = exporting.int8_attempts, []

    def spoiled(network, *rest):
        good = next(attempts(network, *rest))
        bad = good.copy()
        head = next(step for step in bad.steps if step.name == "head_0")
        head.kernel, head.bias = np.roll(head.kernel, 1, axis=-1), np.roll(head.bias, 1)
        quick = network.picture_shape[0] == 64
        for each in [bad, *[good][:repairable]] if quick else [good, bad]:
            asked.append(quick)
            yield each

    monkeypatch.setattr(exporting, "int8_attempts", spoiled)
    options = {"int8": True, "formats": ["tflite"], "out": tmp_path}
    if repairable:
        export(pair, **options)
    else:
        with pytest.raises(ExportError, match="with its quick network, agrees on"):
            export(pair, **options)
    assert (tmp_path / "model.int8.tflite").exists() == repairable
    assert asked == [False, True, True][: 2 + repairable]


def test_a_pairs_code_is_its_main_networks_features(model, files):
    assert model.encode(files[0]).shape == (192,)


def test_a_pair_goes_on_without_a_search(pair, photos, tmp_path, monkeypatch):
    monkeypatch.delattr(rounds, "probe")
    new = train(photos, start_from=pair.folder, fast=True, epochs=1, out=tmp_path / "run")
    assert (new.about, new.quick.input) == (pair.about, pair.quick.input)
    before, after = pair.load_past().answers, new.load_past().answers
    learned = set(before) & set(pair.load_past().learned.tolist())
    assert len(learned) > 60 and all(after[each][0] == before[each][0] for each in learned)
    assert new.task.pass_on_below == pair.task.pass_on_below
    assert new.metrics["compared_after"] > 0.9 < new.metrics["test_accuracy"]
