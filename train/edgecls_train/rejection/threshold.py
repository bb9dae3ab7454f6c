"""Fitting a detector, and scaling it so that few pictures of new scenes score over `LIMIT`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Pixels
from edgecls.system.terminal import say
from edgecls_train.backend import keras
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.data.examples import Examples
from edgecls_train.fit.confidence import upper_limit
from edgecls_train.rejection import synthetic
from edgecls_train.rejection.detector import Detector, fit_detector
from edgecls_train.rejection.features import Features

LIMIT = 1.0
QUICK_LIMIT = 0.8
# The shares of new pictures that score over the limit: the least, and the most that is given up to
# keep other photos over it. A quick network only passes a picture on, so it can be stricter.
FALSE_REJECTIONS = 0.015, 0.025
PASSED_ON_AS_UNFAMILIAR = 0.025, 0.055
# Where the parts of a view may contradict each other, a picture must show clearly that they agree.
_FALSE_REJECTIONS_IN_DOUBT = 0.15

_LEAST_LIGHT = 0.25
_FOLDS = 4
_MOST_PICTURES = 2000
_VIEWS_OF_EACH, _ENOUGH_VIEWS = 6, 900
_CLUTTER, _BLANKS = 300, 150
_FAST_SHARE = 4
_WIDEST_MARGIN = 1.25
# Nine in ten other photos score over this share of what nine in ten heaps of clutter do. It is
# less where a network has too few features to tell what a picture shows.
_OTHER_PHOTOS, _OTHER_PHOTOS_IF_NARROW, _NARROW = 0.9, 0.75, 1000
_TRUSTED_FROM = 20  # validation pictures


class Rehearsal(NamedTuple):
    """The same kind of network, fitted on `training` alone."""

    model: keras.Model
    training: Examples
    held: Examples


class _Seen(NamedTuple):
    """Views of some pictures, and their features."""

    views: Examples
    features: list[Floats]

    def part(self, which: NDArray[np.bool_]) -> "_Seen":
        return _Seen(self.views[which], [each[which] for each in self.features])


@dataclass
class _Network:
    """One network's features, for views of real pictures and for made-up ones."""

    features: Features
    variation: Augmentation
    contradictions: Sequence[Examples]
    seed: int
    shortened: int  # it looks at this many times fewer pictures

    def see(self, examples: Examples) -> _Seen:
        sample = examples.balanced_sample(_MOST_PICTURES // self.shortened, self.seed)
        least = min(_VIEWS_OF_EACH * len(sample), _ENOUGH_VIEWS // self.shortened)
        views = sample.varied(self.variation, self.seed, least)
        return _Seen(views, self.features(views))

    def see_made_up(self, shape: tuple[int, ...]) -> list[list[Floats]]:
        made: list[Pixels] = [
            synthetic.clutter(shape, _CLUTTER // self.shortened),
            synthetic.blanks(shape, _BLANKS),
            synthetic.grain(shape, _BLANKS // 2),
        ]
        sets = [Examples.of(each, np.zeros(len(each), np.intp)) for each in made]
        sets += [each.varied(self.variation, self.seed) for each in self.contradictions]
        return [*map(self.features, sets)]

    def fit(self, own: _Seen, made_up: list[list[Floats]], lean: bool = True) -> Detector:
        # Views in very different light are as good as different pictures.
        distinct = len(own.views if self.variation.light > 0.5 else np.unique(own.views.groups))
        taps, targets = self.features.taps, own.views.targets
        return fit_detector(taps, own.features, targets, distinct, *made_up, lean=lean)


def fit_rejection(
    model: keras.Model,
    training: Examples,
    validation: Examples,
    variation: Augmentation,
    rehearsals: Sequence[Rehearsal] = (),
    contradictions: Sequence[Examples] = (),
    seed: int = 0,
    fast: bool = False,
    quick: bool = False,
) -> Detector:
    """Validation shows the usual score of a new picture, but is too small to show the highest.

    Those come from folds. A fine-tuned network makes its own odd pictures odder still, so it needs
    `rehearsals`. For any other, it is enough that the detector has not seen the pictures.
    Each set of `contradictions` is a kind of picture that must be rejected.
    """
    say(f"Learning which images are unfamiliar{' to the quick network' if quick else ''}")
    variation = replace(variation, light=max(variation.light, _LEAST_LIGHT), smoothing=True)
    shape, shortened = training.store.shape[1:], _FAST_SHARE if fast else 1
    network = _Network(Features(model), variation, contradictions, seed, shortened)
    own, made_up = network.see(training), network.see_made_up(shape)
    detector = network.fit(own, made_up)

    def rehearsed(rehearsal: Rehearsal) -> tuple[Floats, Examples]:
        stand_in = replace(network, features=Features(rehearsal.model), shortened=2 * shortened)
        fitted = stand_in.fit(stand_in.see(rehearsal.training), stand_in.see_made_up(shape))
        held = stand_in.see(rehearsal.held)
        return fitted.scores(held.features), held.views

    def folds() -> Iterator[tuple[Floats, Examples]]:
        scenes = np.random.default_rng(seed).permutation(np.unique(own.views.scenes))
        for some in np.array_split(scenes, min(_FOLDS, len(scenes))):
            is_held = np.isin(own.views.scenes, some)
            rest, held = own.part(~is_held), own.part(is_held)
            # A class that the rest lacks would be unfamiliar indeed.
            if len(rest.views) and (known := np.isin(held.views.targets, rest.views.targets)).any():
                yield network.fit(rest, made_up).scores(held.features)[known], held.views[known]

    checked = network.see(validation)
    tested = [(detector.scores(checked.features), checked.views)]
    tested += map(rehearsed, rehearsals) if rehearsals else folds()
    medians = [max(float(np.median(scores)), 0.1) for scores, _ in tested]
    relative = np.concatenate([s / median for (s, _), median in zip(tested, medians, strict=True)])
    distinct = len(np.unique(np.concatenate([views.groups for _, views in tested])))
    new_scenes = len(np.setdiff1d(validation.scenes, training.scenes))
    trust = new_scenes / (new_scenes + _TRUSTED_FROM)
    usual = max(medians[0], trust * medians[0] + (1 - trust) * np.mean(medians[1:] or medians))

    def exceeded_by(share: float) -> float:
        return float(usual * upper_limit(np.maximum(relative, 0.3), share, distinct))

    if contradictions:
        return detector.divided_by(exceeded_by(_FALSE_REJECTIONS_IN_DOUBT) / LIMIT)
    # To a detector that does not lean towards it, clutter scores about as other photos do.
    clutter = network.fit(own, made_up, lean=False).scores(made_up[0])
    others = float(np.quantile(clutter, 0.1))
    others *= _OTHER_PHOTOS_IF_NARROW if len(detector.centre) < _NARROW else _OTHER_PHOTOS
    return detector.divided_by(limit_under(others, exceeded_by, quick))


def limit_under(others: float, exceeded_by: Callable[[float], float], quick: bool) -> float:
    """The score that should become 1, where most other photos score over `others`.

    `exceeded_by` gives the score that a share of the model's own new pictures are over.
    """
    highest, lowest = map(exceeded_by, PASSED_ON_AS_UNFAMILIAR if quick else FALSE_REJECTIONS)
    if others > highest and not quick:  # another day differs more than held-out scenes do
        highest *= min(math.sqrt(others / highest), _WIDEST_MARGIN)
    return min(max(others, lowest), highest) / (QUICK_LIMIT if quick else LIMIT)
