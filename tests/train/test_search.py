import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import edgecls
from edgecls.errors import EdgeclsError, OptionError
from edgecls.preprocessing.spec import InputSpec
from edgecls.tasks.classification import Classification
from edgecls_devices import find_speed
from edgecls_export import export
from edgecls_train import Settings, train
from edgecls_train.backbones import load_weights
from edgecls_train.data.augmentation import safe_to_mirror
from edgecls_train.data.examples import Examples
from edgecls_train.data.problem import Problem, checked, make_problem, read_data
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.search import PICTURES
from edgecls_train.search.bodies import Bodies
from edgecls_train.search.candidates import list_candidates
from edgecls_train.search.pool import make_pool
from edgecls_train.search.probes import held_out_logits
from edgecls_train.search.tuning.finishing import finish
from edgecls_train.search.tuning.lessons import make_lessons
from edgecls_train.search.tuning.tuner import Tuner
from edgecls_train.tasks import training_for
from samples import write_photos

pytestmark = pytest.mark.slow
SMALL = InputSpec(32, 32, 3)


def classifier(labels):
    return training_for(Classification(list(labels)))


def test_no_fold_trains_on_a_copy_of_a_picture_that_it_holds_out():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 4, 4, 1), np.uint8)
    examples = Examples.of(np.tile(pixels, (2, 1, 1, 1)), np.arange(60) % 2)
    examples = replace(examples, groups=examples.rows % 30, scenes=examples.rows % 30)
    problem = Problem(
        classifier("ab"), InputSpec(4, 4, 1), False, examples[:50], examples[50:], None, True
    )
    pool = make_pool(problem, seed=0)
    assert sorted(np.concatenate([fold.held for fold in pool.folds])) == list(range(30))
    for fold in pool.folds:
        assert not set(fold.training % 30) & set(pool.judged[fold.held] % 30)


@pytest.mark.usefixtures("shallow_backbones")
def test_auto_searches_tunes_explains_and_exports(photos, tmp_path, caplog):
    run = train(photos, size=(56, 40), epochs=2, out=tmp_path)
    record = json.loads((tmp_path / "search.json").read_text())
    networks = {trial["candidate"].partition(",")[0] for trial in record["trials"]}
    assert networks == {"mobilenetv4", "mobilenetv2", "efficientnet-lite0", "tiny"}
    assert record["reason"] in caplog.text
    assert (tmp_path / "frontier.png").exists()
    folder = export(run, int8=True).folder
    for suffix in "tflite", "onnx":
        assert (
            edgecls.evaluate(edgecls.load(folder / f"model.int8.{suffix}"), photos).accuracy > 0.9
        )


def test_a_budget_is_kept_or_the_nearest_is_named(photos, tmp_path):
    with pytest.raises(
        EdgeclsError, match=r"Nothing meets.*nearest is mobilenetv4, 8 of 46.*64 px"
    ):
        train(photos, fast=True, budget_ms=0.01, out=tmp_path)
    train(photos, fast=True, budget_ms=3, out=tmp_path)
    record = json.loads((tmp_path / "search.json").read_text())
    times = [trial["estimate"]["ms"] for trial in record["trials"]]
    assert times[record["winner"]] <= 3 < max(times)


def test_a_named_network_over_the_budget_is_refused_before_training(photos, tmp_path):
    with pytest.raises(EdgeclsError, match=r"cnn at 40×40×3 takes an estimated .* over --budget"):
        train(photos, arch="cnn", budget_ms=0.1, device="pi5", out=tmp_path)


def test_a_backbone_by_name_is_whole(photos, tmp_path):
    run = train(photos, arch="mobilenetv2", size=32, fast=True, out=tmp_path)
    assert (run.architecture, run.parameters) == ("mobilenetv2", 2_210_659)


@pytest.mark.parametrize(
    "options",
    [
        {"normalize": "minmax"},
        {"device": "pi9"},
        {"prefer": "size"},
        {"effort": 0.5},
        {"arch": "cnn", "unlabelled": "."},
        {"arch": "cnn", "prefer": "accuracy"},
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, photos, tmp_path):
    with pytest.raises(OptionError):
        train(photos, out=tmp_path, **options)


def test_a_copy_under_another_label_leaves_no_class_unjudged():
    examples = Examples.of(np.zeros((40, 4, 4, 1), np.uint8), np.arange(40) // 10)
    examples = replace(examples, groups=examples.rows % 30, scenes=examples.rows % 30)
    spec = InputSpec(4, 4, 1)
    pool = make_pool(
        Problem(classifier("abcd"), spec, False, examples, examples[:0], None, True), 0
    )
    assert list(np.bincount(pool.targets[pool.judged])) == [10] * 4


@pytest.mark.parametrize("spoiled", [False, True])
def test_effort_goes_on_from_the_usual_fit_and_is_dropped_if_it_does_worse(
    spoiled, tuner, monkeypatch, caplog
):
    tuner, candidate = tuner(effort=3, epochs=2)
    (trial,) = tuner.trials(candidate, [candidate])
    usual, finish_as_ever = tuner.finish(candidate, tuned=True), tuner.finish

    def finishing(candidate, tuned, longer=False):
        fit = finish_as_ever(candidate, tuned, longer)
        for head in fit.heads if longer and spoiled else ():
            head.set_weights([-each for each in head.get_weights()])
        return fit if longer else weakened(fit)

    def weakened(fit):
        for head in () if spoiled else fit.heads:
            head.set_weights([0 * each for each in head.get_weights()])
        return fit

    monkeypatch.setattr(tuner, "finish", finishing)
    kept = finish(trial, tuner).fit
    assert (len(usual.history), len(kept.history)) == (2, 2 if spoiled else 10)
    assert ("is not kept" in caplog.text) == spoiled


def test_unlabelled_photos_are_learned_from_unless_they_repeat_a_labelled_one(
    tuner, photos, tmp_path, caplog
):
    others = write_photos(tmp_path / "more", each=6, colours={"a": "white", "b": "black"})
    shutil.copy(photos / "train/red/0.jpg", others / "copy.jpg")
    (others / "broken.jpg").write_text("no image")
    weights = []
    for options in {}, {"unlabelled": str(others)}:
        made, candidate = tuner(epochs=1, **options)
        made.trials(candidate, [candidate])
        weights.append(made.finish(candidate, tuned=True).model.get_weights())
    lessons = made.lessons()
    assert "Left out: Cannot read" in caplog.text
    assert {path.parent.name for path in lessons.unlabelled} == {"a", "b"}
    examples, rows = lessons.examples(made.pool, made.pool.training, made.pool.validation, SMALL)
    assert (examples.targets >= 3).sum() == len(lessons.unlabelled)
    assert rows.any(axis=1).all()
    same = [np.allclose(*pair) for pair in zip(*weights, strict=True)]
    assert same[0]  # the first layer is frozen
    assert not all(same[: len(same) // 2])


@pytest.fixture
def tuner(photos, tmp_path_factory, monkeypatch):
    """Makes one for the first layers of MobileNetV4, where one fit serves as trial and result."""
    monkeypatch.setattr("edgecls_train.search.pool._ENOUGH_TO_JUDGE_ALONE", 6)
    monkeypatch.setattr("edgecls_train.scenes.looks._FURTHEST", 0)  # the discs all look alike

    def make(**options):
        settings, kept = Settings(size=32, **options), Checkpoints(tmp_path_factory.mktemp("run"))
        kept.folder.mkdir()
        dataset, task = read_data([photos / "train"], "classification", settings)
        problem = make_problem(checked(dataset)[0], task, PICTURES, settings)
        pool, weights = make_pool(problem, 0), load_weights(["mobilenetv4"])
        bodies = Bodies(weights)
        extractors = {"mobilenetv4": bodies.build("mobilenetv4", (None, None, 3))}
        lessons = make_lessons(problem, pool, extractors["mobilenetv4"], settings, kept)
        candidate, *_ = list_candidates(problem, extractors, settings, find_speed("pi4"), False)
        return Tuner(problem, pool, bodies, lambda: lessons, settings, kept), candidate

    return make


def test_photos_get_only_networks_that_can_reject_unless_there_is_a_budget(photos):
    dataset, task = read_data([photos / "train"], "classification", fast := Settings(fast=True))
    problem = make_problem(checked(dataset)[0], task, PICTURES, fast)
    body = Bodies(load_weights(["mobilenetv4"])).build("mobilenetv4", (None, None, 3))
    extractors = {"mobilenetv4": body}

    def least(**options):
        found = list_candidates(problem, extractors, Settings(**options), find_speed("pi4"), True)
        assert max(len(each.cuts) for each in found) == 5  # the head reads every depth
        alone = min(each.spec.width for each in found if each.stands_alone)
        tuned = min(each.spec.width for each in found if not each.coarse)
        quick = min(each.spec.width for each in found)
        tuned_alone = min(each.spec.width for each in found if each.rejects_if_tuned)
        return alone, tuned_alone, tuned, quick, min(len(each.cuts) for each in found)

    assert (least(), least(budget_ms=5)) == ((96, 128, 96, 64, 3), (48, 48, 48, 48, 1))


def test_with_many_pictures_the_validation_split_judges_alone(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("edgecls_train.search.pool._ENOUGH_TO_JUDGE_ALONE", 6)
    monkeypatch.setattr("edgecls_train.search.pool.MOST_JUDGED", 30)
    monkeypatch.setattr("edgecls_train.scenes.looks._FURTHEST", 0)  # the discs all look alike
    pools = []
    monkeypatch.setattr(
        "edgecls_train.search.rounds.make_pool",
        lambda *arguments: pools.append(make_pool(*arguments)) or pools[-1],
    )
    run = train(photos, arch="mobilenetv4", size=32, epochs=2, out=tmp_path)
    assert (pools[0].large, set(pools[0].judged)) == (True, set(pools[0].validation))
    assert run.metrics["test_accuracy"] > 0.8
    assert run.metrics["expected_accuracy"] == pytest.approx(run.metrics["validation_accuracy"])


@pytest.mark.parametrize(
    ("labels", "mirrored"),
    [
        (["bright", "upright", "leftovers", "copyright"], True),
        (["turn_left", "stop"], False),
        (["arrowRight", "none"], False),
        (["keepright", "stop"], False),
        (["LH_thread", "RH_thread"], False),
        (["clockwise", "still"], False),
    ],
)
def test_only_classes_with_a_side_are_not_mirrored(labels, mirrored):
    assert safe_to_mirror(labels, 3, numbered=False) == mirrored


@pytest.mark.parametrize(("classes", "examined"), [(100, 2000), (300, 3000)])
def test_hundreds_of_classes_leave_a_head_ten_pictures_of_each(classes, examined):
    targets = np.arange(6000) % classes
    examples = Examples.of(np.zeros((6000, 2, 2, 1), np.uint8), targets)
    task, spec = classifier([*map(str, range(classes))]), InputSpec(2, 2, 1)
    pool = make_pool(Problem(task, spec, False, examples, examples[:0], None, True), 0)
    pictures = pool.examined(spec)
    assert len(pictures) == examined
    assert np.bincount(pictures.targets) == pytest.approx(examined / classes, abs=1)
    assert list(pictures.targets[:2000]) == list(targets[pool.judged])
    noise = np.random.default_rng(0).normal(0, 0.1, (examined, classes))
    features = (np.eye(classes)[pictures.targets] + noise).astype(np.float32)
    logits = held_out_logits([features], pictures, pool)
    assert np.mean(logits.argmax(axis=1) == targets[pool.judged]) > 0.99
