"""Trying candidates on held-out good pictures, made-up defects and any real ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Indices
from edgecls.preprocessing.spec import InputSpec
from edgecls.tasks.scores.roc import area_under_roc
from edgecls_devices import Estimate, NetworkWork, Speed
from edgecls_train.backbones import BACKBONES, Weights
from edgecls_train.backbones.backbone import build_maps
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.defects.candidates import Candidate
from edgecls_train.defects.fitting import Fit, Maps, fit_distance
from edgecls_train.defects.painting import painted
from edgecls_train.defects.scoring import highest, scored
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.work import network_work, preprocessing_work, typical_photos

_FOLDS = 3
_REAL_AS_ALL_MADE_UP = 10  # so many real defects count as much as all the made-up ones

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    auroc: float
    estimate: Estimate


class Judge:
    """It compares distances. A discriminator would only show that it had learned these defects."""

    def __init__(
        self,
        good: Examples,
        real: Examples | None,
        count: int,
        weights: Mapping[str, Weights],
        speed: Speed,
        seed: int,
        checkpoints: Checkpoints,
    ) -> None:
        """`good` and `real` are at the largest size that will be tried. `count` are made up."""
        self._sets = [good, painted(good, count, seed)[1], *([real] if real else [])]
        self._weights, self._speed = weights, speed
        self._seed, self._checkpoints = seed, checkpoints
        self._photos = typical_photos(good.originals())
        self._extractor, self._maps = cache(self._build), lru_cache(2)(self._extract)

    def __call__(self, candidate: Candidate) -> Trial:
        real = [[*map(str, each.originals())] for each in self._sets[2:]]
        stage = self._checkpoints.stage(f"{candidate} {real or ''}")
        if not (found := stage.load()):
            auroc, fit = self._auroc(candidate)
            found = {"figures": np.array([auroc, *astuple(self._estimate(candidate, fit))])}
            stage.save(found)
        auroc, *estimate = found["figures"].tolist()
        return Trial(candidate, auroc, Estimate(*estimate))

    def _auroc(self, candidate: Candidate) -> tuple[float, Fit]:
        maps = [
            replace(each, arrays=[each.arrays[at] for at in candidate.depth])
            for each in self._maps(candidate.network, candidate.spec)
        ]
        scores = [np.zeros(len(each), np.float32) for each in maps]
        for held in folds(self._sets, _FOLDS):
            fit = fit_distance(maps[0][~held[0]], candidate.bank_size, self._seed)
            for own, some, which in zip(scores, maps, held, strict=True):
                own[which] = highest(fit.distances(some[which]))
        good, *faulty = scores
        counts = [_REAL_AS_ALL_MADE_UP, *map(len, faulty[1:])]
        return float(np.average([area_under_roc(good, f) for f in faulty], weights=counts)), fit

    def _estimate(self, candidate: Candidate, fit: Fit) -> Estimate:
        extractor, spec = self._extractor(candidate.network), candidate.spec
        body = keras.Model(extractor.input, [extractor.outputs[at] for at in candidate.depth])
        arrays = self._maps(candidate.network, spec)[0].arrays
        maps = [keras.Input(arrays[at].shape[1:]) for at in candidate.depth]
        parts = body, keras.Model(maps, scored(maps, *fit))
        work = np.sum([astuple(network_work(p, spec.height, spec.width)) for p in parts], axis=0)
        return self._speed.estimate(NetworkWork(*work), preprocessing_work(self._photos, spec))

    def _build(self, network: str) -> keras.Model:
        backbone, pixels = (
            BACKBONES[network],
            keras.Input((None, None, self._sets[0].store.shape[3])),
        )
        maps = build_maps(backbone, self._weights[network], pixels, backbone.patch_cuts)
        return keras.Model(pixels, [*maps])

    def _extract(self, network: str, spec: InputSpec) -> list[Maps]:
        return [Maps.of(self._extractor(network), each.shrunk(spec, None)) for each in self._sets]


def folds(sets: Sequence[Examples], count: int) -> Iterator[list[Mask]]:
    """Which of the good pictures, the made-up defects and any real ones each fold holds out.

    Files that are next to each other stay together, as they may be frames of one video.
    """
    good, made_up, *real = sets
    scenes: Indices = np.array([*dict.fromkeys(good.scenes.tolist())])
    parts = np.array_split(scenes, min(count, len(scenes)))
    for number, some in enumerate(parts):
        others = (np.arange(len(each)) * len(parts) // len(each) == number for each in real)
        yield [np.isin(good.scenes, some), np.isin(made_up.scenes, some), *others]


def evenly(examples: Examples, most: int) -> Examples:
    return examples[np.unique(np.linspace(0, len(examples) - 1, most).round().astype(np.intp))]
