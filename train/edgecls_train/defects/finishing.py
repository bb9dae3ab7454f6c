"""From a backbone that was chosen to a detector whose threshold is 1."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgecls.arrays import Floats
from edgecls.system.terminal import Progress
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.data.problem import Problem
from edgecls_train.defects.fitting import (
    Defective,
    Fit,
    Maps,
    fit_distance,
    with_discriminator,
)
from edgecls_train.defects.painting import KINDS, painted
from edgecls_train.defects.scoring import highest, scored
from edgecls_train.defects.trials import Mask, evenly, folds
from edgecls_train.fit.confidence import upper_limit
from edgecls_train.settings import Settings

_FOLDS, _FAST_FOLDS = 5, 2
_GOOD_TO_LEARN, _MADE_UP_TO_LEARN = 256, 32 * len(KINDS)
_REAL_WEIGHT = 5  # as many made-up defects
_MOST_EFFORT = 4  # since all their feature maps are in memory
_FAINT = 0.3  # of the largest change in a picture


class Finished(NamedTuple):
    """Every map of scores is from a detector that had not learned that picture."""

    model: keras.Model
    sets: list[Examples]  # the good pictures, made-up defects, and any real ones
    scores: list[Floats]


def finish(
    body: keras.Model, bank_size: int, problem: Problem, real: Examples | None, settings: Settings
) -> Finished:
    """`body` gives the feature maps, and `problem` is at its input."""
    seed, work = settings.seed, 0.25 if settings.fast else min(settings.effort, _MOST_EFFORT)
    good = evenly(problem.training, round(_GOOD_TO_LEARN * work))
    before, made_up = painted(good, round(_MADE_UP_TO_LEARN * work), seed + 1)
    sets = [good, made_up, *([real] if real else [])]
    maps = [Maps.of(body, each) for each in sets]
    amounts = _amounts_painted(before, made_up, maps[0].grid)

    def fitted(good: Mask, made_up: Mask, *real: Mask) -> Fit:
        fit = fit_distance(maps[0][good], bank_size, seed)
        defective = [Defective(maps[1][made_up], amounts[made_up])]
        for which in real:  # nothing says where a real defect is, so take the oddest place
            distances = fit.distances(maps[2][which])[..., 0]
            oddest = (distances / (distances.max((1, 2), keepdims=True) + 1e-9)) ** 8
            weight = min(_REAL_WEIGHT, len(amounts) / len(which))
            defective.append(Defective(maps[2][which], oddest, weight))
        return with_discriminator(fit, maps[0][good], defective, seed)

    scores = [np.zeros((len(each), *maps[0].grid, 1), np.float32) for each in sets]
    rounds = list(folds(sets, _FAST_FOLDS if settings.fast else _FOLDS))
    with Progress("Setting the threshold", len(rounds)) as report:
        for number, held in enumerate(rounds, 1):
            fit = fitted(*(~each for each in held))
            for own, some, which in zip(scores, maps, held, strict=True):
                own[which] = fit.scores(some[which])
            report(number)
    kernels, normality = fit = fitted(*(np.ones(len(each), bool) for each in sets))
    unseen = problem.validation.batches(64)
    scores[0] = np.concatenate([scores[0], *(fit.scores(Maps.of(body, each)) for each in unseen)])
    sets[0] = good.followed_by(problem.validation)

    task, distinct = problem.task.task, len(np.unique(sets[0].groups))
    scale = np.float32(
        task.threshold
        / upper_limit(np.maximum(highest(scores[0]), 1), task.false_alarm_rate, distinct)
    )
    normality = replace(normality, weights=normality.weights * scale)
    model = keras.Model(body.input, scored(body.outputs, kernels, normality), name="detector")
    return Finished(model, sets, [each * scale for each in scores])


def _amounts_painted(before: Examples, after: Examples, grid: tuple[int, ...]) -> Floats:
    """How many changed pixels each cell has."""
    amounts = np.zeros((len(after), *grid), np.float32)
    for amount, old, new in zip(amounts, before.rows, after.rows, strict=True):
        change = np.abs(after.store[new].astype(np.int16) - before.store[old]).mean(axis=2)
        places = np.argwhere(change > _FAINT * change.max())
        np.add.at(amount, tuple((places * grid // change.shape).T), 1)
    return amounts
