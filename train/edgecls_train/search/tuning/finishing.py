"""From a trial that was chosen to a calibrated network, with any `--effort` spent on it."""

from typing import NamedTuple

import numpy as np

from edgecls.arrays import Floats
from edgecls.system.terminal import say
from edgecls_train.data.examples import Examples
from edgecls_train.data.problem import Problem
from edgecls_train.fit.confidence import calibrate
from edgecls_train.fit.inference import logits_of
from edgecls_train.rejection import Rehearsal
from edgecls_train.search.trials import Trial
from edgecls_train.search.tuning.tuner import Fit, Tuner


class Finished(NamedTuple):
    fit: Fit
    problem: Problem  # at the network's input
    rehearsals: list[Rehearsal]


def finish(trial: Trial, tuner: Tuner) -> Finished:
    candidate, tuned = trial.candidate, trial.tuned
    problem = tuner.problem.at(candidate.spec)
    validation = problem.validation
    fit = tuner.finish(candidate, tuned)
    logits = logits_of(fit.model, validation)
    if tuner.settings.effort > 1 and tuner.has_tried(candidate):
        longer = tuner.finish(candidate, tuned=True, longer=True)
        new = logits_of(longer.model, validation)
        if is_no_worse(trial, new, logits, validation):
            fit, logits, tuned = longer, new, True
        else:
            say(f"Longer training made {candidate} worse on validation, so it is not kept.")
    targets = validation.targets
    if not tuner.pool.large:  # too few to calibrate on alone
        logits, targets = np.vstack([logits, trial.logits]), np.r_[targets, trial.targets]
    calibrate(logits, targets).fold_into(*fit.heads)
    return Finished(fit, problem, tuner.rehearsals(candidate) if tuned else [])


def is_no_worse(trial: Trial, new: Floats, old: Floats, validation: Examples) -> bool:
    """By accuracy, with a close call counting as partly right."""
    after, before = (
        Trial(trial.candidate, True, logits, validation.targets, validation.scenes).accuracy
        for logits in (new, old)
    )
    return after >= before
