"""A defect detector's answers and scores, from maps that are made by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgecls import read_dataset
from edgecls.datasets.masks import find_masks
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import ROTATIONS, InputSpec
from edgecls.tasks.defects import DefectDetection
from edgecls.tasks.scores.roc import area_of_tally, area_under_roc, tally

TASK = DefectDetection([], 1.0, None, 0.025)


def inspected(scores, spec=None):
    return TASK.answer({"scores": np.asarray(scores, np.float32)[..., None]}, None, spec=spec)


def test_the_box_holds_the_worst_place_and_not_a_lesser_one():
    scores = np.zeros((10, 20))
    scores[2:4, 5:9], scores[4, 9], scores[8, 18] = 3, 2.5, 2.9
    assert inspected(scores).to_json() == {
        "label": "anomaly",
        "score": 3,
        "threshold": 1,
        "box": [0.25, 0.2, 0.25, 0.3],
    }


@pytest.mark.parametrize(("level", "label"), [(-1, "normal"), (1, "normal"), (np.nan, "anomaly")])
def test_any_map_gets_a_verdict_and_a_box(level, label):
    result = inspected(np.full((4, 4), level))
    assert (result.label, result.box[:2]) == (label, (0, 0))


@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("crop", [None, (0.1, 0.2, 0.8, 0.7)])
def test_places_are_those_of_the_upright_photo(rotate, crop):
    photo = np.zeros((200, 300, 3), np.uint8)
    photo[60:80, 180:225] = 255
    spec = InputSpec(100, 100, 1, rotate=rotate, crop=crop)
    result = inspected(preprocess(photo, spec)[..., 0] / 100, spec)
    assert result.box == pytest.approx((0.6, 0.3, 0.15, 0.1), abs=0.015)
    assert np.mean((result.map_at(300, 200) > 1.27) != (photo[..., 0] > 0)) < 0.002


def test_a_heat_map_has_the_photos_shape_and_leaves_a_good_part_as_it_is():
    photo, scores = np.full((300, 600, 3), 90, np.uint8), np.full((8, 8), 0.5)
    assert np.array_equal(inspected(scores).heat_map(photo), photo)
    scores[1, 6] = 2
    drawn = inspected(scores).heat_map(photo)
    assert drawn[56, 487, 0] > 150
    assert np.array_equal(drawn[150:], photo[150:])


@given(*[st.lists(st.integers(-20, 60), min_size=1)] * 2)
def test_tallies_give_the_auroc_of_the_scores(normal, faulty):
    counts = sum(
        tally(np.array(s) / 10, np.full(len(s), bad))
        for s, bad in [(normal, False), (faulty, True)]
    )
    assert area_of_tally(counts) == pytest.approx(area_under_roc(normal, faulty))


def test_mvtecs_masks_are_no_class_and_are_found_by_name(parts):
    dataset = read_dataset(parts)
    assert (dataset.labels, dataset.has_only_good_training) == (["good", "hole", "scratch"], True)
    pictures = [parts / f"test/{kind}/1.png" for kind in dataset.labels]
    masks = [parts / f"ground_truth/{kind}/1_mask.png" for kind in dataset.labels[1:]]
    assert find_masks(pictures) == [None, *masks]


@pytest.mark.parametrize(
    ("classes", "only_good"),
    [(["bolts"], True), (["Good", "ok"], True), (["good", "bent"], False), (["a", "b"], False)],
)
def test_one_class_or_only_good_ones_mean_a_detector(classes, only_good, tmp_path):
    for name in classes:
        (tmp_path / name).mkdir()
        Image.new("L", (4, 4)).save(tmp_path / name / "0.png")
    assert read_dataset(tmp_path).has_only_good_training == only_good
