"""How each candidate did on held-out pictures, and the rules that choose among them.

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

# A candidate is accurate enough if its shortfall plus one standard error is within this. On a
# thousand pictures the error is near half a point, which leaves about a point.
TOLERANCE = 0.015
# Times this close are within the estimate's own error, so accuracy decides between them.
SAME_SPEED = 1.1
_UNSEEN_MISTAKES = 1.5  # what a comparison may hide even where the two never disagreed
_SHARPNESS = 3
_OPINIONS = 7


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    tuned: bool
    logits: Floats
    targets: Indices
    scenes: Indices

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

    def accuracy(self, without: Sequence[int] = ()) -> float:
        """Over the classes other than these."""
        kept = ~np.isin(self.targets, without)
        right = self.scores[kept].argmax(axis=1) == self.targets[kept]
        return float(np.mean(right * class_weights(self.targets[kept])))

    @cached_property
    def credit(self) -> Floats:
        """1 for a right answer and 0 for a wrong one, but shared on close calls, which are luck."""
        return self._true_class_score(_SHARPNESS)

    @cached_property
    def losses(self) -> Floats:
        return -np.log(self._true_class_score(1) + 0.01)  # bounded: some labels are wrong

    @cached_property
    def loss(self) -> float:
        return _mean_and_error(self.losses, self.targets)[0]

    def shortfall(self, best: "Trial") -> tuple[float, float]:
        """How much less accurate than `best` this is, and the standard error of that."""
        mean, error = _mean_and_error(best.credit - self.credit, self.targets)
        return mean, float(np.hypot(error, _least_error(self.targets)))

    def keeps_up_with(self, best: "Trial") -> bool:
        return self.candidate == best.candidate or sum(self.shortfall(best)) <= TOLERANCE

    def _true_class_score(self, sharpness: float) -> Floats:
        scores = softmax(sharpness * self.calibration.apply(self.logits), axis=1)
        return scores[np.arange(len(scores)), self.targets]


def most_accurate(trials: Sequence[Trial]) -> Trial:
    """The best of many is partly the luckiest, so take the largest that is about as good."""
    top = min(trials, key=lambda trial: trial.loss)

    def about_as_good(trial: Trial) -> bool:
        excess, error = _mean_and_error(trial.losses - top.losses, top.targets)
        return excess <= error / 2

    return max(filter(about_as_good, trials), key=lambda t: (t.candidate.ms, -t.loss))


def least_ms(trials: Sequence[Trial]) -> float:
    """The time of the fastest trial that keeps up with the most accurate."""
    best = most_accurate(trials)
    return min(trial.candidate.ms for trial in trials if trial.keeps_up_with(best))


def fastest_accurate_enough(trials: Sequence[Trial]) -> Trial:
    best, limit = most_accurate(trials), SAME_SPEED * least_ms(trials)
    fast = [t for t in trials if t.candidate.ms <= limit and t.keeps_up_with(best)]
    return best if best in fast else min(fast, key=lambda trial: trial.loss)


def to_finish(winner: Trial, trials: Sequence[Trial]) -> Trial:
    """The winner's fine-tuned trial, unless that is clearly worse than its probe.

    The contest favours the probe: it won among a hundred, and a fold tunes on half the pictures.
    """
    for tuned in (t for t in trials if t.tuned and t.candidate == winner.candidate):
        excess, error = _mean_and_error(tuned.losses - winner.losses, winner.targets)
        if excess <= 2 * error:
            return tuned
    return winner


def evidence_is_thin(targets: Indices) -> bool:
    """Whether there are too few pictures to show that any two candidates are close."""
    return _least_error(targets) > TOLERANCE


def frontier(trials: Sequence[Trial], without: Sequence[int] = ()) -> list[Trial]:
    """The trials that are more accurate than every faster one."""
    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda each: (each.candidate.ms, -each.accuracy(without))):
        if not kept or trial.accuracy(without) > kept[-1].accuracy(without):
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
    return np.min([np.median(each, axis=0) for each in opinions], axis=0)


def _mean_and_error(values: Floats, targets: Indices) -> tuple[float, float]:
    weights = class_weights(targets)
    mean = float(np.mean(weights * values))
    return mean, float(np.linalg.norm(weights * (values - mean))) / len(values)


def _least_error(targets: Indices) -> float:
    return _UNSEEN_MISTAKES * float(np.mean(class_weights(targets) ** 2)) / len(targets)
