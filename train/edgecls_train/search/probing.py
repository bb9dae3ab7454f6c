"""The cheap first round: a linear head on frozen features, at every depth and size."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from sklearn.utils.extmath import randomized_svd

from edgecls.results import Floats
from edgecls_train.backbones import BACKBONES
from edgecls_train.backend import keras
from edgecls_train.console import progress
from edgecls_train.examples import Examples
from edgecls_train.fitting import outputs_of
from edgecls_train.search.candidates import Candidate
from edgecls_train.search.heads import fit_head, standardized
from edgecls_train.search.pool import Pool
from edgecls_train.search.trials import Trial

_LESSON_WIDTH = 256


def probe(
    candidates: Sequence[Candidate], extractors: Mapping[str, keras.Model], pool: Pool
) -> tuple[list[Trial], Floats]:
    """A trial for each candidate, and the lesson that finalists distil.

    The lesson sums up, for each judged picture, the features of each backbone's best candidate.
    No label goes into it, so a finalist cannot learn a held-out answer from it.
    """
    ordered = sorted(candidates, key=lambda each: (-each.spec.width, each.network))
    largest = pool.decoded(pool.judged, ordered[0].spec)
    trials = []
    teachers: dict[str, tuple[Trial, Floats]] = {}
    done = 0
    with progress("Trying candidates", sum(each.spec.width for each in ordered)) as report:
        for spec, same_size in groupby(ordered, lambda each: each.spec):
            pictures = Examples.of(largest.store, largest.targets).at(spec)
            for name, same_backbone in groupby(same_size, lambda each: each.network):
                pooled = outputs_of(extractors[name], pictures)
                by_cut = dict(zip(BACKBONES[name].cuts, pooled, strict=True))
                for candidate in same_backbone:
                    features = np.hstack([by_cut[cut] for cut in candidate.cuts])
                    head = fit_head(features, pictures.targets, pool.classes)
                    trials.append(trial := Trial(candidate, False, head.left_out, pictures.targets))
                    if name not in teachers or trial.loss < teachers[name][0].loss:
                        teachers[name] = trial, features
                    done += spec.width
                    report(done, f"{name} at {spec.width} px")
    return trials, _lesson(np.hstack([features for _, features in teachers.values()]))


def _lesson(features: Floats) -> Floats:
    width = min(_LESSON_WIDTH, *features.shape)
    directions, sizes, _ = randomized_svd(standardized(features)[0], width, random_state=0)
    components = directions * sizes
    return components / (components.std() or 1)
