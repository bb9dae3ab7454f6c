"""The unfamiliarity of a picture's features: one formula, for training and for the exported graph.

It is the sum of three terms:

- The Mahalanobis distance from the nearest class mean. All classes share one low-rank covariance.
- How far the features lie towards those of random clutter, which tells other photos from odd ones.
- A steep rise towards each kind of picture that must be rejected, such as blank frames. Their
  features may lie in the midst of all the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, solve
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from edgecls.arrays import Floats, Indices
from edgecls_train.backend import tf

_SHALLOW_WEIGHT = 1.5  # the variance of a shallow feature, where that of a deep one is 1
_SHRINKAGE = 0.05
_FEWEST_AXES, _MOST_AXES = 8, 64
_MOST_MEANS = 96
_CLUTTER_WEIGHT = 0.13  # for each standard deviation, where the median distance is 1
_RISE = 6.0
_FEWEST_REFUSED = 35
_RIDGE = 1e-3
_TINY = 1e-9

_Factored = tuple[Any, bool]  # the Gram matrix of the own features, as `cho_factor` gives it


@dataclass(frozen=True)
class Detector:
    taps: list[str]
    gains: Floats  # for each feature
    members: Floats  # a row for each tap, with ones for its features
    lengths: Floats  # that each tap's features are scaled to
    centre: Floats
    class_kernel: Floats
    class_bias: Floats
    axes: Floats
    rise_kernel: Floats
    rise_bias: Floats
    square_weights: Floats

    def __call__(self, features: Sequence[tf.Tensor]) -> tf.Tensor:
        """A column with a score for each picture."""
        x = _normalized(features, self.gains, self.members, self.lengths) - self.centre
        nearest = tf.reduce_min(x @ self.class_kernel + self.class_bias, axis=1, keepdims=True)
        rises = tf.nn.relu(x @ self.rise_kernel + self.rise_bias)
        terms = tf.concat([x, x @ self.axes, rises], axis=1)
        return nearest + (terms * terms) @ self.square_weights

    def scores(self, features: Sequence[Floats]) -> Floats:
        return self(features).numpy().ravel()

    def divided_by(self, limit: float) -> "Detector":
        names = "class_kernel", "class_bias", "square_weights"
        return replace(self, **{name: getattr(self, name) / np.float32(limit) for name in names})


def fit_detector(
    taps: list[str],
    own: Sequence[Floats],
    targets: Indices,
    distinct: int,
    clutter: Sequence[Floats],
    *refused: Sequence[Floats],
    lean: bool = True,
) -> Detector:
    """Each set of features has an array for each tap. `own` shows `distinct` different pictures.

    Without `lean`, the term for clutter is left out.
    """
    gains, members, lengths = _scaling(own)
    x, *others = (_normalized(f, gains, members, lengths).numpy() for f in (own, clutter, *refused))
    centre = x.mean(axis=0)
    x, of_clutter, *of_refused = (each - centre for each in (x, *others))

    means, axes = _gaussian(x, targets, distinct)
    kernel = -2 * (means - means @ axes @ axes.T).T
    bias = np.sum(means**2, axis=1) - np.sum((means @ axes) ** 2, axis=1)
    distances = (x @ kernel + bias).min(axis=1) + np.sum(x**2, 1) - np.sum((x @ axes) ** 2, 1)
    usual = max(float(np.median(distances)), _TINY)

    gram = cho_factor((x.T @ x).astype(float) + _RIDGE * len(x) * np.eye(len(centre)))
    slope = _direction(gram, len(x), of_clutter)
    slope *= _CLUTTER_WEIGHT / max((x @ slope).std(), _TINY) if lean else 0
    found = [rise for each in of_refused for rise in _rises(x, gram, each)]
    rises = np.array(found or [np.zeros(len(centre) + 1, np.float32)])
    squares = np.r_[
        np.ones(len(centre)) / usual, -np.ones(len(axes.T)) / usual, [_RISE] * len(rises)
    ]
    arrays = {
        "gains": gains,
        "members": members,
        "lengths": lengths,
        "centre": centre,
        "class_kernel": kernel / usual + slope[:, None],
        "class_bias": bias / usual,
        "axes": axes,
        "rise_kernel": rises[:, :-1].T,
        "rise_bias": rises[:, -1],
        "square_weights": squares[:, None],
    }
    return Detector(taps, **{name: np.asarray(each, np.float32) for name, each in arrays.items()})


def axes_for(width: int) -> int:
    """The most axes of variation that a detector keeps, for so many features."""
    return min(int(np.clip(width // 12, _FEWEST_AXES, _MOST_AXES)), width // 2)


def _normalized(
    features: Sequence[tf.Tensor], gains: Floats, members: Floats, lengths: Floats
) -> tf.Tensor:
    """Each tap's features times their gains, scaled to its length, in few operations.

    If they were joined before their gains, the converter would put them on one int8 scale.
    """
    x = tf.concat([f * gains[row > 0] for f, row in zip(features, members, strict=True)], axis=1)
    shrink = tf.math.rsqrt((x * x) @ members.T + np.full(len(members), 1e-6, np.float32))
    return x * (shrink @ (members * lengths[:, None]))


def _scaling(own: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
    """Half-standardised features do better than raw or standardised ones."""
    gains, lengths = [], []
    for features, weight in zip(own, [_SHALLOW_WEIGHT, 1.0][-len(own) :], strict=True):
        deviation = features.std(axis=0)
        gain = 1 / np.sqrt(deviation + 0.1 * deviation.mean() + _TINY)
        norms = np.linalg.norm(features * gain, axis=1, keepdims=True) + _TINY
        variance = float((features * gain / norms).var(axis=0).sum()) + 1e-6
        gains.append(gain / max(norms.mean(), 1e-3))
        lengths.append(np.sqrt(weight * len(gain) / variance / sum(len(f.T) for f in own)))
    members = block_diag(*map(np.ones_like, gains))
    return np.concatenate(gains), members, np.array(lengths, np.float32)


def _gaussian(x: Floats, targets: Indices, distinct: int) -> tuple[Floats, Floats]:
    """The class means, and the main axes of variation, each scaled by how much less it counts."""
    classes, members = np.unique(targets, return_inverse=True)
    means = np.array([x[targets == each].mean(axis=0) for each in classes])
    if len(means) > _MOST_MEANS:  # similar classes share one, which bounds the cost
        merged = KMeans(_MOST_MEANS, n_init=1, random_state=0).fit(means)
        means, members = merged.cluster_centers_, merged.labels_[members]
    residuals, width = x - means[members], x.shape[1]
    rank = max(1, min(axes_for(width), distinct // 4))
    _, sizes, axes = randomized_svd(residuals, rank, n_iter=3, random_state=0)
    variances, total = sizes**2 / len(x), float(residuals.var(axis=0).sum())
    floor = _SHRINKAGE * total / width + _TINY
    rest = (total - variances.sum()) / max(1, width - rank)
    return means, axes.T * np.sqrt(np.maximum(1 - (rest + floor) / (variances + floor), 0))


def _rises(own: Floats, gram: _Factored, refused: Floats) -> Iterator[Floats]:
    """A ramp that starts past nearly all own pictures, and is 1 for nearly all `refused` ones.

    Its last value is its bias. Where the two overlap, as if one class is black, each half of
    `refused` is tried by itself. Blank frames come in order of brightness.
    """
    towards = _direction(gram, len(own), refused)
    edge, goal = np.quantile(own @ towards, 0.995), np.quantile(refused @ towards, 0.02)
    if goal > edge:
        start = edge + (goal - edge) / 4
        yield np.r_[towards, -start] / (goal - start)
    elif len(refused) >= 2 * _FEWEST_REFUSED:
        for half in np.array_split(refused, 2):
            yield from _rises(own, gram, half)


def _direction(gram: _Factored, own_count: int, others: Floats) -> Floats:
    """Ridge regression's direction from the own features, whose mean is zero, to `others`.

    It has a weight for each of `others`, which are far fewer than the features.
    """
    through = cho_solve(gram, others.T.astype(float))
    system = np.eye(len(others)) + 1 / own_count + others @ through
    return (through @ solve(system, np.ones(len(others)), assume_a="pos")).astype(np.float32)
