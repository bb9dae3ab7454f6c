"""Calibrating on held-out pictures: scores that mean what they say, and limits that hold."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import ndtri

from edgecls.arrays import Floats, Indices
from edgecls_train.backend import keras
from edgecls_train.data.examples import class_weights

_FLOAT32_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Calibration:
    """Logits become `logits × scale + shift`. The shift gives a rare class its due."""

    scale: float
    shift: Floats

    def apply(self, logits: Floats) -> Floats:
        return (logits * self.scale + self.shift).astype(np.float32)

    def fold_into(self, *last_layers: keras.Layer) -> None:
        """Change the dense layers whose outputs add up to the logits."""
        for layer in last_layers:
            kernel, bias = layer.get_weights()
            layer.set_weights(
                [kernel * self.scale, bias * self.scale + self.shift / len(last_layers)]
            )


def calibrate(logits: Floats, targets: Indices, shift: bool = True) -> Calibration:
    """Fit to held-out `logits`, as if all classes were equally common."""
    count, classes = logits.shape
    weights = class_weights(targets)
    # As if one more picture had been wrong: a perfect score on a few does not prove certainty.
    doubt = 1 / (count + 2)
    wrong = doubt / (classes - 1)
    spread = float(logits.std(axis=1).mean()) or 1.0
    unit = np.asarray(logits / spread, np.float32)
    # Cross-entropy is a log-sum-exp less this linear part, which need not be summed again.
    wanted = (1 - doubt - wrong) * unit[np.arange(count), targets] + wrong * unit.sum(axis=1)
    by_class = (1 - doubt - wrong) * np.bincount(targets, weights, classes) + wrong * count
    pull = np.r_[weights @ wanted, by_class]

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        shifts, odds = parameters[1:], unit * np.float32(parameters[0])
        odds += shifts.astype(np.float32)
        odds -= (highest := odds.max(axis=1))[:, None]
        totals = np.exp(odds, out=odds).sum(axis=1, dtype=float)
        shares = (weights / totals).astype(np.float32)
        loss = weights @ (np.log(totals) + highest) - pull @ parameters + shifts @ shifts / 2
        expected = np.r_[shares @ np.einsum("ij,ij->i", odds, unit), shares @ odds + shifts]
        return loss, expected - pull

    bounds = [(0.1, 100.0), *[(None, None) if shift else (0, 0)] * classes]
    start = np.r_[1.0, np.zeros(classes)]
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=_FLOAT32_TOLERANCE).x
    return Calibration(float(best[0]) / spread, best[1:].astype(np.float32))


def upper_limit(scores: NDArray[np.floating], share: float, pictures: int) -> float:
    """What all but this `share` of new pictures score under. A picture may have several scores."""
    logs = np.log(np.maximum(scores, 1e-9))
    observed = float(np.quantile(logs, 1 - share))
    if pictures * share >= 5:
        return math.exp(observed)
    # So few pictures do not show the tail, so allow for the one that their spread implies.
    spread = max(float(logs.std()), 0.1) * math.sqrt(1 + 3 / pictures)
    return math.exp(max(observed, float(logs.mean()) + ndtri(1 - share) * spread))


def moved_limit(limit: float, was: Floats, now: Floats) -> float:
    """Rounding shifts scores, so a file's limit moves as the scores nearest to it do."""
    nearest = np.argsort(np.abs(was - limit))[: max(5, len(was) // 40)]
    return float(f"{limit + np.median(now[nearest] - was[nearest]):.5g}")
