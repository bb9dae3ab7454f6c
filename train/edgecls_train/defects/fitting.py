"""Learning what good patches are like, from a backbone's feature maps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.neural_network import MLPClassifier

from edgecls.arrays import Floats, Indices
from edgecls_train.backend import keras, tf
from edgecls_train.data.examples import Examples
from edgecls_train.defects.scoring import HIDDEN, Normality, blurred, projected, stretched
from edgecls_train.fit.inference import depths_of

_PATCHES = 20_000  # that stand for all
_SHRINKAGE, _INT8_NOISE = 0.03, 0.2
_CELLS_AT_ONCE = 8192
_ROUNDS, _PATCHES_PER_ROUND = 8, 6000  # of each sort: good, good but suspected, and defective
_SUSPECTED = 30  # one in so many good patches
_CLEARLY_PAINTED = 0.4  # of the most that is painted in any cell


@dataclass(frozen=True)
class Maps:
    """A backbone's feature maps for some pictures, the finest first. Selecting copies none."""

    arrays: Sequence[Floats]
    rows: Indices

    @classmethod
    def of(cls, body: keras.Model, examples: Examples) -> "Maps":
        return cls(depths_of(body, examples), np.arange(len(examples)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Indices | NDArray[np.bool_] | slice) -> "Maps":
        return Maps(self.arrays, self.rows[which])

    @property
    def grid(self) -> tuple[int, ...]:
        return self.arrays[0].shape[1:3]

    def batches(self) -> Iterator[list[Floats]]:
        size = max(1, _CELLS_AT_ONCE // math.prod(self.grid))
        for start in range(0, len(self), size):
            yield [each[self.rows[start : start + size]] for each in self.arrays]


class Fit(NamedTuple):
    kernels: list[Floats]  # which whiten the maps
    normality: Normality

    def patches(self, maps: Maps) -> Iterator[tf.Tensor]:
        return (self.normality.patches(projected(x, self.kernels)) for x in maps.batches())

    def distances(self, maps: Maps) -> Floats:
        return _stacked((blurred(self.normality.distances(x)) for x in self.patches(maps)), maps)

    def scores(self, maps: Maps) -> Floats:
        parts = (self.normality.scores(projected(x, self.kernels)) for x in maps.batches())
        return _stacked(parts, maps)


class Defective(NamedTuple):
    """Pictures for the discriminator to learn from."""

    maps: Maps
    amounts: Floats  # of the defect in each cell
    weight: float = 1.0  # of each picture


def fit_distance(good: Maps, bank_size: int, seed: int) -> Fit:
    """Gaussians for a `bank_size` of 0. They share one covariance, scaled for each place."""
    random = np.random.default_rng(seed)
    means = _joined([each[good.rows].mean(axis=0, keepdims=True) for each in good.arrays])
    if bank_size:
        centres = means.mean(axis=(1, 2), keepdims=True)
    else:
        centres = gaussian_filter(means, (0, 1, 1, 0))
    residuals = _sample((_joined(x) - centres for x in good.batches()), good, random)
    kernel = _whitening(residuals, np.sqrt(residuals.var(axis=0) + centres.var(axis=(0, 1, 2))))
    width, ends = kernel.shape[1], np.cumsum([each.shape[-1] for each in good.arrays])
    normality = Normality(
        centres=centres @ kernel,
        gains=np.ones((1, *good.grid, 1), np.float32),
        bank=_bank(residuals @ kernel, bank_size, seed),
        hidden_kernel=np.zeros((width, HIDDEN), np.float32),
        hidden_bias=np.zeros(HIDDEN, np.float32),
        output_kernel=np.zeros((HIDDEN, 1), np.float32),
        weights=np.array([1, 0, 0], np.float32),
    )
    fit = Fit(np.split(kernel, ends[:-1]), normality)
    if bank_size:
        return fit
    squares = np.concatenate([normality.distances(each) ** 2 for each in fit.patches(good)])
    usual = gaussian_filter(squares.mean(axis=0, keepdims=True), (0, 1, 1, 0)) + 1e-3
    # A restless place counts less. A quiet one must not count more, or dust on the belt would.
    typical = np.quantile(usual, 0.5, weights=usual, method="inverted_cdf")
    return fit._replace(normality=replace(normality, gains=1 / np.maximum(usual, typical)))


def with_discriminator(fit: Fit, good: Maps, defective: Sequence[Defective], seed: int) -> Fit:
    """The distance and the logit count alike. The logit alone misses other kinds of defect."""
    random, normality = np.random.default_rng(seed), fit.normality
    plain = _sample((each.numpy() for each in fit.patches(good)), good, random)
    faulty, shares = [], []
    for maps, amounts, weight in defective:
        clear = amounts > _CLEARLY_PAINTED * amounts.max(axis=(1, 2), keepdims=True)
        cells = iter(clear)
        faulty += [one[next(cells)] for batch in fit.patches(maps) for one in batch.numpy()]
        shares += [weight * a[kept] / a[kept].sum() for a, kept in zip(amounts, clear, strict=True)]
    network = _taught(plain, np.concatenate(faulty), np.concatenate(shares), random)
    normality = replace(
        normality,
        hidden_kernel=network.coefs_[0],
        hidden_bias=network.intercepts_[0],
        output_kernel=network.coefs_[1],
    )
    terms = np.concatenate(
        [
            np.c_[np.ravel(normality.distances(each)), np.ravel(normality.logits(each))]
            for each in fit.patches(good[:: 1 + len(good) // 64])
        ]
    )
    weights = 1 / (terms.std(axis=0) + 1e-3)
    offset = -np.median(terms @ weights)
    return fit._replace(normality=replace(normality, weights=np.r_[weights, offset].astype("f")))


def _taught(
    plain: Floats, faulty: Floats, shares: Floats, random: np.random.Generator
) -> MLPClassifier:
    """Noise as wide as the good patches' own spread keeps it from learning them by heart."""
    seed, count = int(random.integers(2**31)), _PATCHES_PER_ROUND
    network = MLPClassifier((HIDDEN,), batch_size=384, learning_rate_init=2e-3, random_state=seed)
    suspected, chances = plain, shares.astype(float) / shares.astype(float).sum()
    for _ in range(_ROUNDS):
        x = np.concatenate(
            [
                random.choice(plain, count),
                random.choice(suspected, count),
                random.choice(faulty, count, p=chances),
            ]
        )
        x += random.standard_normal(x.shape, np.float32)
        network.partial_fit(x, np.repeat([0, 0, 1], count), classes=[0, 1])
        ranked = np.argsort(-network.predict_proba(plain)[:, 1])
        suspected = plain[ranked[: 1 + len(plain) // _SUSPECTED]]
    return network


def _stacked(parts: Iterator[tf.Tensor], of: Maps) -> Floats:
    return np.concatenate([np.empty((0, *of.grid, 1), np.float32), *parts])


def _joined(maps: Sequence[Floats]) -> Floats:
    return np.concatenate([stretched(each, maps[0]) for each in maps], axis=-1)


def _sample(batches: Iterator[Floats], of: Maps, random: np.random.Generator) -> Floats:
    share = _PATCHES / (len(of) * math.prod(of.grid))
    return np.concatenate([each[random.random(each.shape[:3]) < share] for each in batches])


def _whitening(residuals: Floats, overall: Floats) -> Floats:
    """A matrix after which features vary by 1 on average, and about as much in every direction.

    int8 adds noise in proportion to their `overall` spread, which must not be magnified.
    """
    spread = residuals.std(axis=0)
    spread += 0.1 * spread.mean() + 1e-3
    scaled = residuals / spread
    noise = np.diag(_SHRINKAGE + (_INT8_NOISE * overall / spread) ** 2)
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled) + noise)
    kernel = (axes / np.sqrt(variances)).astype(np.float32)
    return (kernel / max(float((scaled @ kernel).std()), 0.1) / spread[:, None]).astype(np.float32)


def _bank(patches: Floats, size: int, seed: int) -> Floats:
    """Patches that are far apart, each moved to the middle of those nearest to it."""
    some = patches[:: max(1, len(patches) // (12 * size))] if size else patches[:0]
    if len(distinct := np.unique(some, axis=0)) <= size:
        return distinct
    start, _ = kmeans_plusplus(distinct, size, random_state=seed, n_local_trials=1)
    return KMeans(size, init=start, max_iter=2).fit(patches).cluster_centers_
