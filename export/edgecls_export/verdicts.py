"""Proving that a file rejects the pictures that the Keras model and its detector do."""

from collections.abc import Sequence

import numpy as np

from edgecls.arrays import Floats
from edgecls.engines import Session
from edgecls.tasks.classification import UNFAMILIARITY
from edgecls_train.backend import keras
from edgecls_train.data.conditions import is_plain
from edgecls_train.data.examples import Examples
from edgecls_train.fit.confidence import moved_limit
from edgecls_train.rejection import Detector, synthetic
from edgecls_train.rejection.features import Features
from edgecls_train.tasks.training import MIN_AGREEMENT

_MADE_UP = 48
_CLOSE_CALL = 0.1  # a score this near the limit may fall either way
_BLACK, _WHITE = 8, 247
FP32_SLACK = 0.01


class Verdicts:
    """The reference for `parts`, and for made-up pictures that the detector was not fitted on."""

    def __init__(self, model: keras.Model, detector: Detector, parts: Sequence[Examples]) -> None:
        shape, features = model.input_shape[1:], Features(model, detector.taps)
        made = [kind(shape, _MADE_UP, 1) for kind in (synthetic.clutter, synthetic.blanks)]
        self._made_up = np.concatenate(made)
        if any(is_plain(part.store[row]) for part in parts for row in part.rows):
            # A plain view is then familiar, and only its brightness sets a dead frame apart.
            lit = [_BLACK < each.mean() < _WHITE and is_plain(each) for each in self._made_up]
            self._made_up = self._made_up[np.logical_not(lit)]
        others = Examples.of(self._made_up, np.zeros(len(self._made_up), np.intp))
        self.scores = np.concatenate([detector.scores(features(p)) for p in (*parts, others)])

    def judge(
        self, infer: Session, own_scores: Floats, keras_limit: float, exact: bool
    ) -> tuple[float, float, list[str]]:
        """The file's own limit, its share of equal verdicts on real pictures, and its faults."""
        was, count = self.scores, len(own_scores)
        now = np.r_[own_scores, [infer(each)[UNFAMILIARITY].item() for each in self._made_up]]
        limit = moved_limit(keras_limit, was[:count], now[:count])
        differ = (was > keras_limit) != ~(now <= limit)
        clearly = differ & (np.abs(was - keras_limit) > _CLOSE_CALL)
        missed = (clearly & (was > keras_limit))[count:]  # to reject more of those does no harm
        faults = [
            f"{fault} ({wrong.sum()} of {len(wrong):,})"
            for fault, wrong in {
                "rejects different images from the Keras model": clearly[:count],
                "labels made-up images that the Keras model rejects": missed,
            }.items()
            if wrong.sum() > max(1, (1 - MIN_AGREEMENT) * len(wrong))
        ]
        close = np.allclose(now, was, FP32_SLACK, FP32_SLACK)
        if not np.isfinite(now).all() or (exact and not close):
            faults.append("scores unfamiliar images differently from the Keras model")
        return limit, 1 - float(differ[:count].mean()), faults
