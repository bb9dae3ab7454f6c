import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import edgecls
from edgecls.tasks.classification import Classification
from edgecls.tasks.scores.classification import Outcome
from edgecls.tasks.scores.comparison import Comparison
from edgecls.tasks.scores.intervals import change_interval, share_interval
from samples import write_channel_means, write_photos

TASK = Classification(["a", "b"], unfamiliar_above=1.0)


def answer(a, unfamiliarity, min_score=0.0, task=TASK):
    outputs = {"scores": np.float32([a, 1 - a]), "unfamiliarity": np.float32([unfamiliarity])}
    return task.answer(outputs, None, min_score)


@pytest.mark.parametrize(
    ("unfamiliarity", "min_score", "label", "reason"),
    [
        (0.5, 0, "a", None),
        (0.5, 0.8, None, "unsure"),
        (1.5, 0, None, "unfamiliar"),
        (1.5, 0.8, None, "unfamiliar"),
        (np.nan, 0, None, "unfamiliar"),
    ],
)
def test_a_picture_gets_a_label_or_a_reason(unfamiliarity, min_score, label, reason):
    result = answer(0.75, unfamiliarity, min_score)
    assert (result.label, result.reason, result.guess) == (label, reason, "a")
    stacked = {"scores": np.zeros((1, 2)), "unfamiliarity": np.float32([[unfamiliarity]])}
    assert TASK.rejections(stacked).tolist() == [reason == "unfamiliar"]
    assert result.to_json().get("reason") == reason
    assert result.text(1) == (f"{reason} (a 75.0%)" if reason else "a 75.0%")


def test_one_wild_frame_changes_neither_the_smoothed_label_nor_its_score():
    usual, wild = answer(0.6, 0.5), answer(0.0, 500)
    smoothed = TASK.smoothed([usual, usual, wild], 0)
    assert (smoothed.label, smoothed.score) == ("a", usual.score)
    assert TASK.smoothed([usual, wild, wild], 0).reason == "unfamiliar"


def test_a_stored_model_answers_with_the_fields_that_it_had(model_file, photo, cli):
    assert list(json.loads(cli("predict", model_file, photo, "--json").stdout)) == [
        *("input", "label", "score", "top")
    ]
    assert cli("predict", model_file, photo, "--csv").stdout.startswith("input,label,score,error\n")
    assert edgecls.load(model_file).predict(np.zeros((9, 9, 3), np.uint8)).label is not None


def test_the_intervals_are_the_published_ones():
    assert share_interval(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert change_interval(0, 5, 1000)[1] > 0 > change_interval(0, 6, 1000)[1]  # as the sign test


@pytest.fixture
def mixed(photos, tmp_path):
    """One red picture is filed as green, and the model has no class for the yellow ones."""
    folder = shutil.copytree(photos / "test", tmp_path / "mixed")
    (folder / "red/0.jpg").rename(folder / "green/red.jpg")
    return write_photos(folder, 6, colours={"yellow": (220, 220, 40)})


def test_evaluate_lists_mistakes_and_counts_other_classes_apart(model_file, mixed, cli):
    scores = json.loads(cli("evaluate", model_file, mixed, "--json").stdout)
    assert (scores["count"], scores["accuracy"], scores["rejected"]) == (24, 23 / 24, 0)
    assert scores["interval"] == pytest.approx([0.798, 0.993], abs=1e-3)
    assert scores["unknown"] == {"classes": ["yellow"], "count": 6, "rejected": 0}
    assert scores["by_min_score"][0] == {"min_score": 0, "kept": 1, "right": 23 / 30}
    wrong = {each["input"]: (each["truth"], each["label"]) for each in scores["mistakes"]}
    assert (len(wrong), wrong[str(mixed / "green/red.jpg")]) == (7, ("green", "red"))
    printed = cli("evaluate", model_file, mixed).stdout
    assert "red.jpg: green, got red" in printed
    assert "classes that the model lacks: yellow" in printed
    said = cli("evaluate", model_file, mixed, "--min-accuracy", 0.5, status=1).stderr
    assert "lacks yellow, yet labels most" in said


def test_data_with_none_of_the_models_classes_has_no_accuracy(model_file, tmp_path, cli):
    data = write_photos(tmp_path / "data", 3, colours={"x": (9, 9, 9), "y": (250, 250, 250)})
    assert json.loads(cli("evaluate", model_file, data, "--json").stdout)["accuracy"] is None
    said = cli("evaluate", model_file, data, "--min-accuracy", 0, status=1).stderr
    assert "none of the model's classes" in said


def test_against_tells_a_real_loss_from_chance_and_gates_it(
    model_file, other_model_file, photos, tmp_path, cli
):
    same = cli("evaluate", model_file, photos, "--against", other_model_file, "--max-drop", 0)
    assert "could be chance" in same.stdout
    write_channel_means(theirs := tmp_path / "theirs.onnx", [1, 3, 8, 8])
    swapped = ["--labels", "blue,green,red", "--normalize", "rescale"]  # its order is RGB
    words = ["evaluate", theirs, photos, "--against", model_file, *swapped]
    comparison = json.loads(cli(*words, "--json").stdout)["comparison"]
    assert (comparison["verdict"], comparison["fixed"]) == ("worse", [])
    assert {each["truth"] for each in comparison["broken"]} >= {"red", "blue"}
    assert "clearly over --max-drop 5" in cli(*words, "--max-drop", 5, status=1).stderr
    cli(*words, "--max-drop", 95)
    better = cli("evaluate", model_file, photos, "--against", theirs, *swapped, "--max-drop", 0)
    assert "is better, by more than chance" in better.stdout
    assert "Add --against" in cli("evaluate", model_file, photos, "--max-drop", 0, status=2).stderr


def test_a_dropped_class_is_a_loss_and_a_learned_one_a_gain():
    def scores(known, rejected):
        outcomes = [Outcome("a.jpg", "cat", known, "cat" if known else "dog", 0.9, rejected)]
        return SimpleNamespace(outcomes=outcomes)

    assert Comparison.of(scores(True, False), scores(False, True)).change == -1
    assert Comparison.of(scores(False, True), scores(True, False)).change == 1
    assert Comparison.of(scores(False, False), scores(False, True)).change == 1
