"""Linear heads by ridge regression, which gives held-out answers at no extra cost."""

from dataclasses import dataclass

import numpy as np

from edgecls.arrays import Floats, Indices
from edgecls_train.data.examples import class_weights

_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)


@dataclass(frozen=True)
class Head:
    kernel: Floats
    bias: Floats
    strength: float
    left_out: Floats  # each picture's outputs from a head fitted to all the other scenes


def standardized(features: Floats) -> tuple[Floats, Floats, Floats]:
    """The scaled features, their means and their scales. A nearly dead one is not blown up."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    scale = deviation + 0.1 * deviation.mean() + 1e-6
    return (features - mean) / scale, mean, scale


def fit_head(
    features: Floats,
    targets: Indices,
    classes: int,
    scenes: Indices | None = None,
    strength: float | None = None,
) -> Head:
    """Fit with every class counting the same, at the best strength unless one is given."""
    count = len(features)
    weights = class_weights(targets).astype(np.float32)
    roots = np.sqrt(weights)[:, None]
    scaled, mean, scale = standardized(features)
    centre = weights @ scaled / count
    prior = np.float32(1 / classes)
    x = (scaled - centre) * roots
    y = (np.eye(classes, dtype=np.float32)[targets] - prior) * roots

    # The eigenvectors of whichever Gram matrix is smaller.
    wide = x.shape[1] > count
    values, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    values = np.maximum(values, 1e-6)
    basis = vectors if wide else x @ vectors / np.sqrt(values)
    projected = basis.T @ y
    stacks = [
        (rows, basis[rows]) for rows in _by_size(np.arange(count) if scenes is None else scenes)
    ]

    def left_out(strength: float) -> Floats:
        """Without its scene, a picture's residual grows by the inverse of 1 − the hat matrix."""
        shrinkage = values / (values + strength * count)
        residuals = y - basis @ (projected * shrinkage[:, None])
        for rows, own in stacks:
            hat = (own * shrinkage) @ own.swapaxes(1, 2) + roots[rows] * roots[rows, 0][
                :, None
            ] / count
            remainder = np.float32(1.001) * np.eye(rows.shape[1], dtype=np.float32) - hat
            residuals[rows] = np.linalg.solve(remainder, residuals[rows])
        return y - residuals

    strength = strength or min(_STRENGTHS, key=lambda each: ((left_out(each) - y) ** 2).sum())
    kernel = x.T @ (basis @ (projected / (values + strength * count)[:, None])) / scale[:, None]
    answers = (left_out(strength) / roots).astype(np.float32)
    return Head(kernel, -(mean + centre * scale) @ kernel, strength, answers)


def _by_size(scenes: Indices) -> list[Indices]:
    """For each size of scene, an array with a row of positions for each scene of that size."""
    _, numbers, sizes = np.unique(scenes, return_inverse=True, return_counts=True)
    order = np.argsort(numbers, kind="stable")
    return [order[sizes[numbers[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
