"""A last layer's held-out answers, and the calibration of its scores."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

from edgecls_train.fit.confidence import calibrate
from edgecls_train.search.heads import fit_head, fit_to_depths, standardized

pytestmark = pytest.mark.slow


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
