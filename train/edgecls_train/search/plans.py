"""What the search may ship, which is one network or two in a row, and the rule that chooses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from edgecls.arrays import Floats
from edgecls_devices import Estimate
from edgecls_train.backend import keras
from edgecls_train.data.examples import class_weights
from edgecls_train.data.problem import Problem
from edgecls_train.fit.fitted import Quick
from edgecls_train.rejection import Rehearsal
from edgecls_train.rejection.threshold import PASSED_ON_AS_UNFAMILIAR
from edgecls_train.search.trials import (
    Trial,
    evidence_is_thin,
    frontier,
    least_error,
    mean_and_error,
    most_accurate,
)

# A plan costs (mistakes + _BASE) × time ** _TIME_POWER. So to take twice the time, it must make an
# eighth fewer mistakes, and half a point fewer on top.
_BASE, _TIME_POWER = 0.04, 0.2
_SECOND_NETWORK = 1.15  # its file is larger and its worst case slower, so a pair must gain this
_UNSURE_SHARES = (0.02, 0.04, 0.06, 0.08, 0.1, 0.13, 0.16, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6)
_UNFAMILIAR_SHARE = geometric_mean(PASSED_ON_AS_UNFAMILIAR)
_SCORE_NOISE = 0.4  # in log odds
_NO_LOSS = 0.001  # of accuracy, where that comes first


@dataclass(frozen=True, eq=False)
class Plan:
    """`main` answers every picture, or those on which `quick` scores under `pass_on_below`."""

    main: Trial
    quick: Trial | None = None
    pass_on_below: float = 0.0

    @property
    def members(self) -> list[Trial]:
        return [self.quick, self.main] if self.quick else [self.main]

    @cached_property
    def _unsure(self) -> NDArray[np.bool_]:
        if not self.quick:
            return np.ones(len(self.main.targets), bool)
        return self.quick.scores.max(axis=1) < self.pass_on_below

    @property
    def passed_on(self) -> float:
        return 1 - (1 - float(self._unsure.mean())) * (1 - _UNFAMILIAR_SHARE)

    @property
    def worst_ms(self) -> float:
        return self._ms(1)

    @cached_property
    def ms(self) -> float:
        """The mean."""
        return self._ms(self.passed_on)

    def estimate(self, ms: float) -> Estimate:
        """That time, with the range that is usual for the device."""
        main = self.main.candidate.estimate
        return Estimate(ms, ms * main.low / main.ms, ms * main.high / main.ms)

    def quick_stage(
        self, model: keras.Model, problem: Problem, rehearsals: Sequence[Rehearsal] = ()
    ) -> Quick:
        """Its quick network, once that is fitted."""
        return Quick(
            model=model,
            architecture=self.members[0].candidate.architecture,
            problem=problem,
            pass_on_below=self.pass_on_below,
            rehearsals=[*rehearsals],
            passed_on=self.passed_on,
            worst=self.estimate(self.worst_ms),
        )

    @cached_property
    def scores(self) -> Floats:
        return np.where(self._unsure[:, None], self.main.scores, self.members[0].scores)

    @cached_property
    def credit(self) -> Floats:
        """The final quick network will score each picture a little otherwise than its fold did.

        So one near the limit counts for both networks, and no limit wins by a picture or two.
        """
        if not self.quick:
            return self.main.credit
        odds = logit(np.clip([self.pass_on_below, *self.quick.scores.max(axis=1)], 1e-6, 1 - 1e-6))
        passed = expit((odds[0] - odds[1:]) / _SCORE_NOISE)
        return passed * self.main.credit + (1 - passed) * self.quick.credit

    def accuracy(self, counted: NDArray[np.bool_]) -> float:
        """On the held-out pictures that are `counted`."""
        targets = self.main.targets[counted]
        right = self.scores.argmax(axis=1)[counted] == targets
        return float(np.mean(right * class_weights(targets)))

    def _ms(self, passed_on: float) -> float:
        if not self.quick:
            return self.main.candidate.ms
        quick, main = self.quick.candidate, self.main.candidate
        return quick.ms + passed_on * main.ms_after(quick)


def choose(
    trials: Sequence[Trial], seeks_speed: bool, two_stages: bool, budget_ms: float | None = None
) -> Plan:
    budget = budget_ms or np.inf
    alone = [t for t in trials if t.stands_alone and t.candidate.ms <= budget]
    best = Plan(most_accurate(alone))
    if evidence_is_thin(best.main.targets):
        return best
    plans = [best, *map(Plan, frontier(alone) if seeks_speed else ())]
    # The main network, which alone rejects, keeps all its layers. The time that a shallow one
    # would save is saved by a quick network.
    if two_stages and (deep := [trial for trial in alone if trial.candidate.is_whole]):
        mains = [most_accurate(deep), *(frontier(deep) if seeks_speed else ())]
        plans = [*map(Plan, mains)] if seeks_speed else plans
        plans += (plan for plan in pairs(frontier(trials), mains) if plan.worst_ms <= budget)
    if not seeks_speed:
        plans = [plan for plan in plans if _shortfall(plan, best)[0] <= _NO_LOSS]
    return min(plans, key=lambda plan: _cost(plan, best))


def pairs(quicks: Sequence[Trial], mains: Sequence[Trial]) -> Iterator[Plan]:
    for quick in quicks:
        limits = np.unique(np.quantile(quick.scores.max(axis=1), _UNSURE_SHARES)).tolist()
        for main in dict.fromkeys(mains):
            if quick.candidate.ms * _SECOND_NETWORK < main.candidate.ms:
                yield from (Plan(main, quick, limit) for limit in limits)


def _shortfall(plan: Plan, best: Plan) -> tuple[float, float]:
    """How much less accurate than `best` it is, and the standard error of that."""
    targets = best.main.targets
    mean, error = mean_and_error(best.credit - plan.credit, targets)
    return mean, 0.0 if plan.members == best.members else float(
        np.hypot(error, least_error(targets))
    )


def _cost(plan: Plan, best: Plan) -> float:
    """The best of many plans is partly the luckiest, so each is taken at one error's worse."""
    mistakes = 1 - best.main.accuracy + sum(_shortfall(plan, best))
    ms = plan.ms * (_SECOND_NETWORK if plan.quick else 1)
    return float((max(mistakes, 0) + _BASE) * ms**_TIME_POWER)
