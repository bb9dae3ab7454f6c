import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

import edgecls
from edgecls.errors import EdgeclsError, OptionError
from edgecls.preprocessing.spec import InputSpec
from edgecls.tasks.classification import Classification
from edgecls_devices import Estimate, find_speed
from edgecls_export import export
from edgecls_train import Settings, train
from edgecls_train.backbones import load_weights
from edgecls_train.data.augmentation import safe_to_mirror
from edgecls_train.data.examples import Examples
from edgecls_train.data.problem import Problem, checked, make_problem, read_data
from edgecls_train.fit.confidence import calibrate
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.search import PICTURES
from edgecls_train.search.bodies import Bodies
from edgecls_train.search.candidates import Candidate, list_candidates
from edgecls_train.search.heads import fit_head, fit_to_depths, standardized
from edgecls_train.search.plans import Plan, choose
from edgecls_train.search.pool import make_pool
from edgecls_train.search.probes import held_out_logits
from edgecls_train.search.trials import (
    Trial,
    consensus,
    frontier,
    most_accurate,
)
from edgecls_train.search.tuning.finishing import finish
from edgecls_train.search.tuning.lessons import make_lessons
from edgecls_train.search.tuning.tuner import Tuner
from edgecls_train.tasks import training_for
from samples import write_photos

pytestmark = pytest.mark.slow
SMALL = InputSpec(32, 32, 3)


def classifier(labels):
    return training_for(Classification(list(labels)))


def trials(count, *ms_and_accuracy, rare_share=0.5, sure=False):
    """Two classes. Each candidate is wrong on the same hardest pictures, and then some more.

    It is less sure of the harder ones, unless it is `sure` of all.
    """
    targets = (np.arange(count) < rare_share * count).astype(int)
    ease = np.random.default_rng(0).permutation(count) / count
    made = []
    for ms, accuracy in ms_and_accuracy:
        margin = np.where(ease < 1 - accuracy, -1.0, 1.0) * (2 * targets - 1)
        margin *= 1 + 1e-3 * np.sin(np.arange(count)) if sure else 0.2 + np.minimum(ease * 4, 2)
        candidate = Candidate(f"{ms} ms", (), InputSpec(8, 8, 1), None, Estimate(ms, ms, ms))
        made.append(Trial(candidate, False, np.c_[-margin, margin], targets, np.arange(count)))
    return made


def chosen_ms(field, seeks_speed=True, two_stages=False, budget_ms=None):
    plan = choose(field, seeks_speed, two_stages, budget_ms)
    return [member.candidate.ms for member in plan.members]


FIELD = (1, 0.90), (2, 0.965), (4, 0.983), (8, 0.98), (40, 0.99)


def test_twice_the_time_must_buy_an_eighth_of_the_mistakes_and_half_a_point():
    assert chosen_ms(trials(2000, *FIELD, sure=True)) == [4]
    assert chosen_ms(trials(9000, (1, 0.70), (2, 0.73), sure=True)) == [1]
    assert chosen_ms(trials(9000, (1, 0.70), (2, 0.76), sure=True)) == [2]


def test_with_few_pictures_even_a_tie_goes_to_the_largest():
    assert chosen_ms(trials(60, (1, 1.0), (40, 1.0)), two_stages=True) == [40]
    assert chosen_ms(trials(600, (1, 1.0), (40, 1.0)), two_stages=True) == [1]


def test_among_few_pictures_a_hair_more_confidence_does_not_beat_the_largest():
    small, large = trials(90, (1, 1.0), (40, 1.0), sure=True)
    large = replace(large, logits=large.logits * np.linspace(0.7, 1.3, 90)[:, None])
    assert 0 < large.loss - small.loss < 0.005
    assert most_accurate([small, large]) is large


def test_a_rare_class_makes_the_evidence_thin():
    assert chosen_ms(trials(600, (1, 1.0), (40, 1.0), rare_share=0.02)) == [40]


def test_accuracy_decides_between_near_equal_times():
    assert chosen_ms(trials(4000, (4, 0.981), (4.2, 0.988), (40, 0.99), sure=True)) == [4.2]


def test_the_frontier_leaves_out_what_is_slower_and_no_better():
    field = trials(2000, *FIELD, sure=True)
    assert [trial.candidate.ms for trial in frontier(field)] == [1, 2, 4, 40]
    assert most_accurate(field).candidate.ms == 40


def test_a_quick_network_goes_first_if_it_knows_when_it_is_unsure():
    field = (2, 0.9), (20, 0.99)
    plan = choose(trials(2000, *field), seeks_speed=True, two_stages=True)
    assert (plan.quick.candidate.ms, plan.main.candidate.ms) == (2, 20)
    assert 0.1 <= plan.passed_on <= 0.3  # its mistakes, and those that score nearly as low
    assert (plan.ms, plan.worst_ms) == (pytest.approx(2 + 20 * plan.passed_on), 22)
    assert plan.accuracy(np.ones(2000, bool)) == pytest.approx(0.99, abs=0.002)
    assert chosen_ms(trials(2000, *field, sure=True), two_stages=True) == [20]


def test_a_pair_that_gains_little_is_not_taken():
    assert chosen_ms(trials(2000, (15, 0.9), (20, 0.99)), two_stages=True) == [20]


@pytest.mark.parametrize(("budget", "members"), [(22, [2, 20]), (21, [20]), (19, [2])])
def test_a_budget_bounds_the_worst_case(budget, members):
    assert chosen_ms(trials(2000, (2, 0.9), (20, 0.99)), False, True, budget) == members


def test_a_network_that_sees_only_the_middle_never_answers_alone():
    quick, main = trials(2000, (2, 0.99), (20, 0.99))
    quick = replace(quick, candidate=replace(quick.candidate, middle=True))
    assert chosen_ms([quick, main]) == [20]
    assert chosen_ms([quick, main], two_stages=True) == [2, 20]


@pytest.mark.parametrize(("accuracy", "wins"), [(0.72, False), (0.8, True)])
def test_folds_are_credited_with_what_twice_the_pictures_will_add(accuracy, wins):
    frozen, tuned, large = trials(4000, (4, 0.6), (4, accuracy), (6, 0.85), sure=True)
    tuned = replace(tuned, tuned=True, frozen=frozen)
    assert (choose([frozen, tuned, large], True, False).main is tuned) == wins
    assert Plan(tuned).accuracy(np.ones(4000, bool)) == pytest.approx(accuracy, abs=0.001)


@pytest.mark.parametrize("width", [10, 300])
def test_left_out_answers_do_not_know_their_own_labels(width):
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(200, width)).astype("f4"), np.arange(200) % 2
    head = fit_head(features, targets, 2, strength=0.1)
    assert np.mean(head.left_out.argmax(axis=1) == targets) < 0.6
    features[:, 0] += 6 * targets
    head = fit_head(features, targets, 2, strength=0.3)
    without_first = fit_head(features[1:], targets[1:], 2, strength=0.3)
    refitted = features[0] @ without_first.kernel + without_first.bias
    np.testing.assert_allclose(head.left_out[0], refitted, atol=0.03)


@pytest.mark.parametrize(
    ("count", "width"), [(12, 2752), (40, 2752), (300, 2752), (300, 280), (300, 20)]
)
@pytest.mark.parametrize("scene_size", [1, 3])
def test_held_out_answers_are_those_of_a_head_that_never_saw_the_scene(count, width, scene_size):
    """With few pictures and many features, any rounding would let their own labels through."""
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(count, width)).astype("f4"), np.arange(count) % 2
    scenes = np.arange(count) // scene_size
    head = fit_head(features, targets, 2, scenes, strength=0.01)
    x, y = standardized(features)[0].astype(float), np.eye(2)[targets] - 0.5
    held = scenes == 0
    refitted = Ridge(0.01 * count).fit(x[~held], y[~held]).predict(x[held])
    np.testing.assert_allclose(head.left_out[held], refitted, atol=0.005)


@pytest.mark.parametrize("telling", [0, 1])
def test_among_few_pictures_shallow_features_count_less_unless_they_tell_the_class(telling):
    random, targets = np.random.default_rng(0), np.arange(40) % 2
    depths = [random.normal(size=(40, 200)).astype("f4") for _ in range(2)]
    depths[telling] += 0.5 * targets[:, None]
    plain = fit_head(np.hstack(depths), targets, 2)
    head = fit_to_depths(depths, targets, 2, np.arange(40))
    assert (head.error < plain.error) == bool(telling)


def test_calibration_recovers_true_probabilities():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (6000, 3))
    targets = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    distorted = logits / 7 + [0.2, 0, 0]
    recovered = softmax(calibrate(distorted, targets).apply(distorted), axis=1)
    assert np.abs(recovered - softmax(logits, axis=1)).max() < 0.04


def test_a_few_right_answers_do_not_make_scores_certain():
    logits, targets = np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4)
    assert softmax(calibrate(logits, targets).apply(logits), axis=1).max() == pytest.approx(
        0.9, 0.01
    )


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


def test_a_label_is_doubted_only_if_every_network_is_sure_of_another():
    weak, strong = trials(2000, (1, 0.9), (40, 0.99), sure=True)
    doubted = consensus([weak, strong])[np.arange(2000), 1 - weak.targets] > 0.5
    assert list(doubted) == list(strong.logits.argmax(axis=1) != strong.targets)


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
