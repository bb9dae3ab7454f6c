"""What is asked next, on made-up features: clouds of points around one centre for each class."""

import numpy as np
import pytest

from edgecls_train.labelling.embedding import embed
from edgecls_train.labelling.features import LAYERS
from edgecls_train.labelling.suggestions import NONE, Known, next_group, suggest

WIDTH = sum(width for width, _ in LAYERS.values())


def clouds(sizes, spread):
    random, truth = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    centres = random.standard_normal((len(sizes), WIDTH))
    features = centres[truth] + spread * random.standard_normal((len(truth), WIDTH))
    return embed(np.arange(len(truth)), features.astype(np.float16)), truth


def known(labels, denied=()):
    nothing = np.full(len(labels), NONE)
    return Known(
        labels, nothing, labels == NONE, nothing > 0, np.reshape(denied, (-1, 2)).astype(int)
    )


def test_each_group_finds_a_new_class_until_there_is_none_and_the_rest_is_right():
    embedding, truth = clouds([200, 100, 60, 8], spread=0.4)
    labels = np.full(len(truth), NONE)
    for _ in range(4):
        group = next_group(embedding, known(labels), suggest(embedding, known(labels), 4, []))
        (label,) = set(truth[group])
        assert label not in labels
        labels[group] = label
    assert (suggest(embedding, known(labels), 4, []).classes == truth)[labels == NONE].all()


def test_a_picture_is_not_suggested_for_a_class_that_it_was_clicked_out_of():
    embedding, truth = clouds([30, 30], spread=0.4)
    labels = np.where(np.arange(60) < 2, NONE, truth)
    assert suggest(embedding, known(labels, [(0, 0)]), 2, []).classes[:2].tolist() == [1, 0]
    assert suggest(embedding, known(labels, [(0, 0), (0, 1)]), 2, []).classes[0] == NONE


def test_trust_in_the_suggestions_follows_how_the_checked_ones_fared():
    embedding, truth = clouds([50, 50], spread=3)
    state = known(np.where(np.arange(100) % 10, NONE, truth))
    margins = suggest(embedding, state, 2, []).margins[state.waiting]
    for share in 0.5, 0.9:
        outcomes = [(margin, n < 10 * share, 1) for margin in margins for n in range(10)]
        doubts = suggest(embedding, state, 2, outcomes).doubts[state.waiting]
        assert 1 - doubts.mean() == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("features", [np.ones((1, WIDTH)), np.ones((3, WIDTH)), np.eye(2, WIDTH)])
def test_one_picture_or_only_copies_still_give_a_group(features):
    embedding = embed(np.arange(len(features)), features.astype(np.float16))
    state = known(np.full(len(features), NONE))
    assert len(next_group(embedding, state, suggest(embedding, state, 0, [])))
