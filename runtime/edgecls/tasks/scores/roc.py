"""AUROC: the chance that an anomaly scores above something normal. A tie counts as a half."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_BINS, _WIDEST = 4096, 6.0  # which covers scores to ±200, and is finest near 0


def area_under_roc(normal_scores: ArrayLike, anomaly_scores: ArrayLike) -> float:
    normal = np.sort(normal_scores)
    below, not_above = (np.searchsorted(normal, anomaly_scores, s) for s in ("left", "right"))
    return float(np.mean(below + not_above)) / (2 * len(normal))


def tally(scores: NDArray[np.floating], is_anomaly: NDArray[np.bool_]) -> NDArray[np.intp]:
    """A row of counts for the normal scores and one for the rest. Tallies add up."""
    bins = ((np.arcsinh(scores) / _WIDEST + 1) * (_BINS / 2)).clip(0, _BINS - 1).astype(np.intp)
    return np.bincount((bins + _BINS * is_anomaly).ravel(), minlength=2 * _BINS).reshape(2, -1)


def area_of_tally(counts: NDArray[np.intp]) -> float | None:
    """For more scores than fit in memory. None unless there are some of each kind."""
    if not counts.any(axis=1).all():
        return None
    normal, anomalous = counts / counts.sum(axis=1, keepdims=True)
    return float(anomalous @ (normal.cumsum() - normal / 2))
