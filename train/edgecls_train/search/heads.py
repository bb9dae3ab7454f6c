"""Linear heads by ridge regression, which gives leave-one-out answers at no extra cost."""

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
    left_out: Floats  # each picture's outputs from a head fitted to all the others


def standardized(features: Floats) -> tuple[Floats, Floats, Floats]:
    """The scaled features, their means and their scales. A nearly dead one is not blown up."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    scale = deviation + 0.1 * deviation.mean() + 1e-6
    return (features - mean) / scale, mean, scale


def fit_head(
    features: Floats, targets: Indices, classes: int, strength: float | None = None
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
    projected, squares = basis.T @ y, basis**2

    def left_out(strength: float) -> Floats:
        shrinkage = values / (values + strength * count)
        leverage = np.minimum(squares @ shrinkage + weights / count, 0.999)[:, None]
        return (basis @ (projected * shrinkage[:, None]) - leverage * y) / (1 - leverage)

    strength = strength or min(_STRENGTHS, key=lambda each: ((left_out(each) - y) ** 2).sum())
    kernel = x.T @ (basis @ (projected / (values + strength * count)[:, None])) / scale[:, None]
    answers = (left_out(strength) / roots).astype(np.float32)
    return Head(kernel, -(mean + centre * scale) @ kernel, strength, answers)
