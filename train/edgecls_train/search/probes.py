"""Trying candidates cheaply: a linear head on a network's features, at every depth and size."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby

import numpy as np

from edgecls.arrays import Floats
from edgecls.system.terminal import Progress
from edgecls_train.backbones import BACKBONES
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.fit.inference import depths_of
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.search.candidates import MIDDLE, Candidate
from edgecls_train.search.heads import fit_to_depths
from edgecls_train.search.pool import Pool
from edgecls_train.search.trials import Trial


def probe(
    candidates: Sequence[Candidate],
    extractors: Mapping[str, keras.Model],
    pool: Pool,
    checkpoints: Checkpoints,
) -> list[Trial]:
    """A trial for each candidate, with its pretrained weights."""
    ordered = sorted(candidates, key=lambda each: (each.middle, -each.spec.width, each.network))
    targets, scenes = pool.targets[pool.judged], pool.scenes[pool.judged]
    largest = cache(lambda: pool.examined(ordered[0].spec))
    pictures_at = lru_cache(1)(
        lambda spec, middle: largest().shrunk(spec, MIDDLE if middle else None)
    )
    trials: list[Trial] = []
    with Progress("Trying candidates", sum(each.spec.width for each in ordered)) as report:
        for (spec, name), some in groupby(ordered, lambda each: (each.spec, each.network)):
            alike = list(some)
            stage = checkpoints.stage(f"{name} at {alike[0].view}")
            if not (found := stage.load()):
                pictures = pictures_at(spec, alike[0].middle)
                found = {"logits": _try(alike, extractors[name], pictures, pool)}
                stage.save(found)
            pairs = zip(alike, found["logits"], strict=True)
            trials += (Trial(each, False, logits, targets, scenes) for each, logits in pairs)
            report(sum(trial.candidate.spec.width for trial in trials), stage.title)
    return trials


def held_out_logits(depths: Sequence[Floats], pictures: Examples, pool: Pool) -> Floats:
    """Those of the judged pictures, from the features of all that `pool.examined` gives."""
    head = fit_to_depths(depths, pictures.targets, pool.classes, pictures.scenes)
    return head.left_out[: len(pool.judged)]


def _try(
    candidates: Sequence[Candidate], extractor: keras.Model, pictures: Examples, pool: Pool
) -> Floats:
    cuts = BACKBONES[candidates[0].network].cuts
    by_cut = dict(zip(cuts, depths_of(extractor, pictures), strict=True))
    depths = ([by_cut[cut] for cut in each.cuts] for each in candidates)
    return np.array([held_out_logits(each, pictures, pool) for each in depths])
