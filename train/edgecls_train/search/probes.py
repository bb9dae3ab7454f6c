"""The cheap first round: a linear head on frozen features, at every depth and size."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
from sklearn.utils.extmath import randomized_svd

from edgecls.arrays import Floats
from edgecls.system.terminal import Progress
from edgecls_train.backbones import BACKBONES
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.fit.loop import outputs_of
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.search.candidates import Candidate
from edgecls_train.search.heads import fit_head, standardized
from edgecls_train.search.pool import Pool
from edgecls_train.search.trials import Trial

_LESSON_WIDTH = 256


def probe(
    candidates: Sequence[Candidate],
    extractors: Mapping[str, keras.Model],
    pool: Pool,
    checkpoints: Checkpoints,
) -> tuple[list[Trial], Floats]:
    """A trial for each candidate, and the lesson that finalists distil.

    The lesson sums up, for each judged picture, the features of each backbone's best candidate.
    No label goes into it, so a finalist cannot learn a held-out answer from it.
    """
    ordered = sorted(candidates, key=lambda each: (-each.spec.width, each.network))
    targets, scenes = pool.targets[pool.judged], pool.scenes[pool.judged]
    largest = cache(lambda: pool.examined(ordered[0].spec))
    pictures_at = lru_cache(1)(lambda spec: largest().shrunk(spec))
    trials: list[Trial] = []
    teachers: dict[str, Floats] = {}
    with Progress("Trying candidates", sum(each.spec.width for each in ordered)) as report:
        for (spec, name), some in groupby(ordered, lambda each: (each.spec, each.network)):
            alike, stage = list(some), checkpoints.stage(f"{name} at {spec.width} px")
            if not (found := stage.load()):
                rivals = [trial.loss for trial in trials if trial.candidate.network == name]
                found = _try(alike, extractors[name], pictures_at(spec), pool.classes, rivals)
                stage.save(found)
            pairs = zip(alike, found["logits"], strict=True)
            trials += (Trial(each, False, logits, targets, scenes) for each, logits in pairs)
            if "teacher" in found:
                teachers[name] = found["teacher"]
            report(sum(trial.candidate.spec.width for trial in trials), stage.title)
    return trials, _lesson(np.hstack(list(teachers.values())))


def _try(
    candidates: Sequence[Candidate],
    extractor: keras.Model,
    pictures: Examples,
    classes: int,
    rival_losses: list[float],
) -> dict[str, Floats]:
    """Each candidate's held-out logits, and the features of any that beats all its rivals."""
    cuts = BACKBONES[candidates[0].network].cuts
    by_cut = dict(zip(cuts, outputs_of(extractor, pictures), strict=True))
    logits, found, lowest = [], {}, min(rival_losses, default=np.inf)
    for candidate in candidates:
        features = np.hstack([by_cut[cut] for cut in candidate.cuts])
        logits.append(fit_head(features, pictures.targets, classes, pictures.scenes).left_out)
        if (
            loss := Trial(candidate, False, logits[-1], pictures.targets, pictures.scenes).loss
        ) < lowest:
            lowest, found["teacher"] = loss, features
    return {"logits": np.array(logits), **found}


def _lesson(features: Floats) -> Floats:
    width = min(_LESSON_WIDTH, *features.shape)
    directions, sizes, _ = randomized_svd(standardized(features)[0], width, random_state=0)
    components = directions * sizes
    return components / (components.std() or 1)
