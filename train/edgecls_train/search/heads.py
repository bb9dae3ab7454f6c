"""Linear heads by ridge regression, which gives held-out answers at no extra cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Indices
from edgecls_train.data.examples import class_weights

_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_JITTER = 1e-4  # in case one scene has all the pictures
_FEW_PICTURES = 100


@dataclass(frozen=True)
class Head:
    kernel: Floats
    bias: Floats
    strength: float
    left_out: Floats  # each picture's outputs from a head fitted to all the other scenes
    error: float  # of those, squared


def standardized(features: Floats, emphasis: Floats | float = 1.0) -> tuple[Floats, Floats, Floats]:
    """The scaled features, their means and their scales. A nearly dead one is not blown up."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    scale = deviation + 0.1 * deviation.mean() + 1e-6
    scale /= emphasis
    return (features - mean) / scale, mean, scale


def fit_to_depths(
    depths: Sequence[Floats], targets: Indices, classes: int, scenes: Indices
) -> Head:
    """On the features of several depths, the deepest last.

    The shallow ones tell how a picture looks. Among few pictures, that may part the classes just
    by chance, so they are also tried at half their weight.
    """
    features = np.hstack(depths)
    heads = [fit_head(features, targets, classes, scenes)]
    if len(depths) > 1 and len(features) <= _FEW_PICTURES:
        emphasis = np.ones(features.shape[1], np.float32)
        emphasis[: -depths[-1].shape[1]] = 0.5
        heads.append(fit_head(features, targets, classes, scenes, emphasis=emphasis))
    return min(heads, key=lambda head: head.error)


def fit_head(
    features: Floats,
    targets: Indices,
    classes: int,
    scenes: Indices | None = None,
    strength: float | None = None,
    emphasis: Floats | float = 1.0,
) -> Head:
    """Fit with every class counting the same, at the best strength unless one is given."""
    count = len(features)
    weights = class_weights(targets).astype(np.float32)
    roots = np.sqrt(weights)[:, None]
    scaled, mean, scale = standardized(features, emphasis)
    centre = weights @ scaled / count
    prior = np.float32(1 / classes)
    x = (scaled - centre) * roots
    y = (np.eye(classes, dtype=np.float32)[targets] - prior) * roots

    # The eigenvectors of whichever Gram matrix is smaller.
    wide = x.shape[1] > count
    values, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    values = np.maximum(values, 1e-6)
    bias_axis = np.sqrt(weights / count, dtype=np.float32)[:, None]  # which has no penalty
    basis = vectors - bias_axis @ (bias_axis.T @ vectors) if wide else x @ vectors / np.sqrt(values)
    projected = basis.T @ y
    # With more features than pictures, the basis spans everything and the fit is all but exact.
    # So what it leaves over is added up from its parts. A subtraction would leave only rounding.
    beyond_basis = 0 if wide else y - basis @ projected
    stacks = [
        (rows, basis[rows], 0 if wide else _not_spanned(basis[rows], bias_axis[rows]))
        for rows in _by_size(np.arange(count) if scenes is None else scenes)
    ]

    def left_out(strength: float) -> Floats:
        """Without its scene, a picture's residual grows by the inverse of 1 − the hat matrix."""
        unfitted = strength * count / (values + strength * count)
        residuals = beyond_basis + basis @ (projected * unfitted[:, None])
        for rows, own, unspanned in stacks:
            remainder = unspanned + (own * unfitted) @ own.swapaxes(1, 2)
            remainder += _JITTER * unfitted.min() * np.eye(rows.shape[1], dtype=np.float32)
            residuals[rows] = np.linalg.solve(remainder, residuals[rows])
        return y - residuals

    answers = {each: left_out(each) for each in ([strength] if strength else _STRENGTHS)}
    error, strength = min((float(((found - y) ** 2).sum()), s) for s, found in answers.items())
    kernel = x.T @ (basis @ (projected / (values + strength * count)[:, None])) / scale[:, None]
    bias = -(mean + centre * scale) @ kernel
    return Head(kernel, bias, strength, (answers[strength] / roots).astype(np.float32), error)


def _not_spanned(own: NDArray[np.floating], bias: Floats) -> NDArray[np.floating]:
    """For each scene, the part of the identity matrix that the basis and the bias leave."""
    spanned = own @ own.swapaxes(1, 2) + bias @ bias.swapaxes(1, 2)
    return np.eye(own.shape[1], dtype=np.float32) - spanned


def _by_size(scenes: Indices) -> list[Indices]:
    """For each size of scene, an array with a row of positions for each scene of that size."""
    _, numbers, sizes = np.unique(scenes, return_inverse=True, return_counts=True)
    order = np.argsort(numbers, kind="stable")
    return [order[sizes[numbers[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
