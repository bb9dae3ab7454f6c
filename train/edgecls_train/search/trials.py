"""How each candidate did on held-out pictures.

All trials answer for the same pictures, so two are compared picture by picture. Every class
counts the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from edgecls.arrays import Floats, Indices
from edgecls_train.data.examples import class_weights
from edgecls_train.fit.confidence import Calibration, calibrate
from edgecls_train.search.candidates import Candidate

_THIN = 0.015  # a standard error that is this large at the least leaves nothing to compare
_UNSEEN_MISTAKES = 1.5  # what a comparison may hide even where the two never disagreed
_SHARPNESS = 3
_STILL_TO_GAIN = 0.3  # as a share of what the folds gained
_OPINIONS = 7


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    tuned: bool
    logits: Floats
    targets: Indices
    scenes: Indices
    # The same candidate before fine-tuning, if that was on half the pictures. The final fit, on all
    # of them, gains more still, so the choice allows for that. No figure that is shown does.
    frozen: "Trial | None" = None

    @property
    def stands_alone(self) -> bool:
        """Whether it may be a model's only network, or its main one."""
        return self.candidate.stands_alone and (self.candidate.rejects_if_tuned or not self.tuned)

    @cached_property
    def calibration(self) -> Calibration:
        return calibrate(self.logits, self.targets)

    @cached_property
    def scores(self) -> Floats:
        """Each half is calibrated on the other, as a shift for each class can flatter too."""
        odd = np.unique(self.scenes, return_inverse=True)[1] % 2 == 1
        logits = np.empty_like(self.logits)
        for half in odd, ~odd:
            whole = len(set(self.targets[~half])) == self.logits.shape[1]
            known = ~half if whole else slice(None)
            calibration = calibrate(self.logits[known], self.targets[known], shift=whole)
            logits[half] = calibration.apply(self.logits[half])
        return softmax(logits, axis=1)

    @cached_property
    def credit(self) -> Floats:
        """1 for a right answer and 0 for a wrong one, but shared on close calls, which are luck."""
        credit = self._true_class_score(_SHARPNESS)
        return credit + _STILL_TO_GAIN * (credit - self.frozen.credit) if self.frozen else credit

    @cached_property
    def accuracy(self) -> float:
        """By that credit."""
        return mean_and_error(self.credit, self.targets)[0]

    @cached_property
    def losses(self) -> Floats:
        losses = -np.log(self._true_class_score(1) + 0.01)  # bounded: some labels are wrong
        return losses + _STILL_TO_GAIN * (losses - self.frozen.losses) if self.frozen else losses

    @cached_property
    def loss(self) -> float:
        return mean_and_error(self.losses, self.targets)[0]

    def _true_class_score(self, sharpness: float) -> Floats:
        scores = softmax(sharpness * self.calibration.apply(self.logits), axis=1)
        return scores[np.arange(len(scores)), self.targets]


def most_accurate(trials: Sequence[Trial]) -> Trial:
    """The best of many is partly the luckiest, so take the largest that is about as good."""
    top = min(trials, key=lambda trial: trial.loss)

    def about_as_good(trial: Trial) -> bool:
        excess, error = mean_and_error(trial.losses - top.losses, top.targets)
        return excess <= max(error, least_error(top.targets)) / 2

    return max(filter(about_as_good, trials), key=lambda t: (t.candidate.ms, -t.loss))


def evidence_is_thin(targets: Indices) -> bool:
    """Whether there are too few pictures to show that any two candidates are close."""
    return least_error(targets) > _THIN


def frontier(trials: Sequence[Trial]) -> list[Trial]:
    """The trials with a lower loss than every faster one."""
    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda each: (each.candidate.ms, each.loss)):
        if not kept or trial.loss < kept[-1].loss:
            kept.append(trial)
    return kept


def consensus(trials: Sequence[Trial]) -> Floats:
    """For each picture and class, the lowest score that any kind of network gives.

    Each gives the median of its best trials: the very best may be so for missing a wrong label.
    """
    ranked = sorted(trials, key=lambda trial: trial.loss)
    opinions = (
        [trial.scores for trial in ranked if trial.candidate.network == network][:_OPINIONS]
        for network in {trial.candidate.network for trial in trials}
    )
    return np.stack([np.median(each, axis=0) for each in opinions]).min(axis=0)


def mean_and_error(values: Floats, targets: Indices) -> tuple[float, float]:
    weights = class_weights(targets)
    mean = float(np.mean(weights * values))
    return mean, float(np.linalg.norm(weights * (values - mean))) / len(values)


def least_error(targets: Indices) -> float:
    return _UNSEEN_MISTAKES * float(np.mean(class_weights(targets) ** 2)) / len(targets)
