import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

import edgecls
from edgecls.errors import EdgeclsError, OptionError
from edgecls.preprocessing.spec import InputSpec
from edgecls.tasks.classification import Classification
from edgecls_devices import Estimate
from edgecls_export import export
from edgecls_train import Settings, train
from edgecls_train.data.augmentation import safe_to_mirror
from edgecls_train.data.examples import Examples
from edgecls_train.data.problem import Problem
from edgecls_train.fit.confidence import calibrate
from edgecls_train.search.candidates import Candidate
from edgecls_train.search.heads import fit_head
from edgecls_train.search.pool import make_pool
from edgecls_train.search.rounds import _run_finals
from edgecls_train.search.trials import (
    Trial,
    consensus,
    fastest_accurate_enough,
    frontier,
    most_accurate,
    to_finish,
)
from edgecls_train.tasks import training_for

pytestmark = pytest.mark.slow


def classifier(labels):
    return training_for(Classification(list(labels)))


def trials(count, *ms_and_accuracy, rare_share=0.5):
    """Two classes. Each candidate is wrong on the same hardest pictures, and then some more."""
    targets = (np.arange(count) < rare_share * count).astype(int)
    ease = np.random.default_rng(0).permutation(count) / count
    made = []
    for ms, accuracy in ms_and_accuracy:
        margin = np.where(ease < 1 - accuracy, -1.0, 1.0) * (2 * targets - 1)
        candidate = Candidate(f"{ms} ms", (), InputSpec(8, 8, 1), None, Estimate(ms, ms, ms))
        made.append(Trial(candidate, False, np.c_[-margin, margin], targets, np.arange(count)))
    return made


FIELD = (1, 0.90), (2, 0.965), (4, 0.983), (8, 0.98), (40, 0.99)


def test_the_fastest_within_about_a_point_wins():
    assert fastest_accurate_enough(trials(2000, *FIELD)).candidate.ms == 4


@pytest.mark.parametrize(("accuracy", "tuned"), [(0.982, True), (0.96, False)])
def test_the_winner_is_fine_tuned_unless_that_clearly_hurts(accuracy, tuned):
    probe, other = trials(2000, (4, 0.983), (4, accuracy))
    assert to_finish(probe, [probe, replace(other, tuned=True)]).tuned == tuned


def test_with_few_pictures_even_a_tie_goes_to_the_largest():
    assert fastest_accurate_enough(trials(60, (1, 1.0), (40, 1.0))).candidate.ms == 40
    assert fastest_accurate_enough(trials(600, (1, 1.0), (40, 1.0))).candidate.ms == 1


def test_a_rare_class_makes_the_evidence_thin():
    assert (
        fastest_accurate_enough(trials(600, (1, 1.0), (40, 1.0), rare_share=0.02)).candidate.ms
        == 40
    )


def test_accuracy_decides_between_near_equal_times():
    assert (
        fastest_accurate_enough(trials(4000, (4, 0.981), (4.2, 0.988), (40, 0.99))).candidate.ms
        == 4.2
    )


def test_the_frontier_leaves_out_what_is_slower_and_no_better():
    field = trials(2000, *FIELD)
    assert [trial.candidate.ms for trial in frontier(field)] == [1, 2, 4, 40]
    assert most_accurate(field).candidate.ms == 40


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


class Tuner:
    """Each candidate ends up with this accuracy once it is fine-tuned."""

    def __init__(self, accuracies):
        self.accuracies, self.tuned, self.pool = accuracies, [], SimpleNamespace(large=False)

    def affordable_steps(self, candidate):
        return 1000

    def trial(self, candidate):
        self.tuned.append(candidate.ms)
        (made,) = trials(2000, (candidate.ms, self.accuracies[candidate.ms]))
        return replace(made, candidate=candidate, tuned=True)


@pytest.mark.parametrize(("tuned", "winner"), [(0.988, 2), (0.965, 4)])
def test_a_faster_challenger_wins_if_fine_tuning_brings_it_level(tuned, winner):
    field, tuner = trials(2000, *FIELD), Tuner({2: tuned, 4: 0.983})
    chosen = _run_finals(field, [trial.candidate for trial in field], tuner, Settings())
    assert (chosen.candidate.ms, tuner.tuned[0]) == (winner, 2)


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
    weak, strong = trials(2000, (1, 0.9), (40, 0.99))
    doubted = consensus([weak, strong])[np.arange(2000), 1 - weak.targets] > 0.5
    assert doubted.sum() == round(2000 * (1 - strong.accuracy()))
