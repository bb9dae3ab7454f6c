"""Learning from the labels so far: what to suggest, how far to trust it, and what to ask next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Indices
from edgecls_train.labelling.embedding import GROUP, Embedding

NONE = -1

_RIDGE = 0.5
_MOST_FITTED, _LEAST_OF_A_CLASS = 4000, 30
_WEIGHT_OF_A_GUESS = 0.05
_LOWEST_RIVAL = -0.3  # so that a picture far from every class has a small margin
# The log odds that a suggestion is right are a + b × its margin. These are a and b before any has
# been checked, and their standard deviations.
_PRIOR, _PRIOR_SPREAD = np.array([-0.5, 7.0]), np.array([1.0, 2.0])
_NEAR, _SHARPNESS = 0.85, 20  # the cosine from which a neighbour is probably of the same class
_SECOND_PICTURES = 4
_PREFERENCE_FOR_CHECKS = 1.5  # they teach where the classes part, besides mending mistakes


class Known(NamedTuple):
    """For each row of an embedding. Classes are numbers, or `NONE`."""

    labels: Indices  # that a person gave
    guesses: Indices  # of a model
    waiting: NDArray[np.bool_]  # it has no label, and was not skipped
    unfamiliar: NDArray[np.bool_]  # to the user's model
    denied: Indices  # pairs of a row and a class that it is not


class Outcome(NamedTuple):
    """How one suggestion fared."""

    margin: float
    right: float
    weight: float


@dataclass(frozen=True)
class Suggestions:
    classes: Indices
    margins: Floats
    doubts: Floats  # the chance that each is wrong. It is 0 for a picture that is not waiting.

    def outcomes(self, label: int, chosen: Indices, others: Indices) -> list[Outcome]:
        """Those of one group, whose pictures are so alike that each counts for less."""
        told = np.r_[chosen, others[self.classes[others] == label]].astype(np.intp)
        told = told[(self.doubts[told] > 0) & (self.classes[told] != NONE)]
        right = (self.classes[told] == label) & np.isin(told, chosen)
        weight = round(max(1, len(told)) ** -0.5, 3)
        pairs = zip(self.margins[told].tolist(), right.tolist(), strict=True)
        return [Outcome(round(margin, 3), int(is_right), weight) for margin, is_right in pairs]


def suggest(
    embedding: Embedding, known: Known, count: int, outcomes: Sequence[Sequence[float]]
) -> Suggestions:
    """`count` is the number of classes, and `outcomes` are of all the suggestions checked."""
    points, rows = embedding.points, np.flatnonzero(known.waiting)
    fitted, targets, weights = _lessons(known)
    x = points[fitted] * weights[:, None]
    gram = x.T @ points[fitted] + _RIDGE * np.eye(points.shape[1], dtype=np.float32)
    kernel = np.linalg.solve(gram, x.T @ np.eye(count + 1, dtype=np.float32)[targets])
    scores = points[rows] @ kernel  # the last column stands for no class
    scores[:, np.bincount(targets, minlength=count + 1) == 0] = -np.inf
    denied = known.denied[known.waiting[known.denied[:, 0]]]
    scores[np.searchsorted(rows, denied[:, 0]), denied[:, 1]] = -np.inf

    best, each = scores.argmax(axis=1), np.arange(len(rows))
    top, scores[each, best] = scores[each, best], -np.inf
    lowest = _LOWEST_RIVAL if len(np.unique(targets)) > 1 else 0
    classes, (margins, doubts) = np.full(len(points), NONE), np.zeros((2, len(points)), np.float32)
    classes[rows] = np.where(np.isfinite(top), best, NONE)
    margins[rows] = np.maximum(top - np.maximum(scores.max(axis=1), lowest), -1)
    shift, slope = _calibration(np.reshape(outcomes, (-1, 3)))
    doubts[rows] = _sigmoid(-shift - slope * margins[rows]) + 1e-6
    return Suggestions(classes, margins, doubts)


def next_group(embedding: Embedding, known: Known, suggestions: Suggestions) -> Indices:
    """The pictures whose naming should mend the most mistakes for each click.

    They are a doubtful picture and those like it, or else the most doubtful of one suggested class.
    """
    neighbours, doubts = embedding.neighbours, suggestions.doubts
    # `train` needs two pictures of each class that a person has labelled.
    for lone in np.flatnonzero(np.bincount(known.labels[known.labels != NONE]) == 1):
        if len(members := np.flatnonzero((suggestions.classes == lone) & (doubts < 0.5))):
            return members[np.argsort(doubts[members], kind="stable")[:_SECOND_PICTURES]]
    urgency = np.where(known.unfamiliar & known.waiting, np.maximum(doubts, 0.5), doubts)
    is_near = (embedding.similarities > _NEAR) & known.waiting[neighbours]
    belongs = _sigmoid(2 + _SHARPNESS * (embedding.similarities - _NEAR))
    clicks = 1 + (is_near * (1 - belongs)).sum(axis=1)
    worth = (urgency[neighbours] * is_near * belongs).sum(axis=1) / clicks * known.waiting
    first = worth.argmax()

    likely = known.waiting & (doubts < 0.5)
    if len(np.unique(suggestions.classes[likely])) > 1 or not (known.waiting & ~likely).any():
        worst = np.bincount(suggestions.classes[likely], doubts[likely], 1).argmax()
        members = np.flatnonzero(likely & (suggestions.classes == worst))
        members = members[np.argsort(suggestions.margins[members], kind="stable")[:GROUP]]
        mistakes = doubts[members].sum()
        if _PREFERENCE_FOR_CHECKS * mistakes / (1 + mistakes) >= worth[first]:
            return members[::-1]
    return neighbours[first][is_near[first]]


def _lessons(known: Known) -> tuple[Indices, Indices, Floats]:
    """The rows to learn from, their classes, and weights under which each class counts the same."""
    parts = []
    guesses = np.where(known.labels == NONE, known.guesses, NONE)
    guesses[known.denied[guesses[known.denied[:, 0]] == known.denied[:, 1], 0]] = NONE
    for classes, weight in (known.labels, 1), (guesses, _WEIGHT_OF_A_GUESS):
        rows = np.flatnonzero(classes != NONE)
        _, members, sizes = np.unique(classes[rows], return_inverse=True, return_counts=True)
        most = max(_LEAST_OF_A_CLASS, _MOST_FITTED // max(1, len(sizes)))
        rows = rows[np.random.default_rng(0).random(len(rows)) < most / sizes[members]]
        sizes = np.bincount(classes[rows])
        usual = len(rows) / max(1, len(np.flatnonzero(sizes)))
        parts.append((rows, classes[rows], weight * usual / sizes[classes[rows]]))
    rows, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    return rows, targets, weights.astype(np.float32)


def _calibration(outcomes: Floats) -> Floats:
    """Logistic regression, by Newton's method. A full step may overshoot."""
    margins, right, weights = outcomes.T
    x, fitted, pull = np.c_[np.ones(len(margins)), margins], _PRIOR, np.diag(_PRIOR_SPREAD**-2)
    for _ in range(12):
        chance = _sigmoid(x @ fitted)
        gradient = x.T @ (weights * (chance - right)) + pull @ (fitted - _PRIOR)
        curvature = x.T @ (x * (weights * chance * (1 - chance))[:, None]) + pull
        fitted = fitted - np.linalg.solve(curvature, gradient).clip(-1, 1)
    return fitted


def _sigmoid(odds: Floats) -> Floats:
    """SciPy's would take longer to import than the page takes to start."""
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))
