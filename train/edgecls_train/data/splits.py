"""Keeping validation honest: it shares no scene with training, where the data allows that."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecls.datasets.sorting import is_model_labelled
from edgecls.errors import DataError
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.terminal import say
from edgecls_train.data.examples import Digests, Examples

Mask = NDArray[np.bool_]

VALIDATION_SHARE = 0.1
MOST_VALIDATION = 5000
_SHARE_OF_WHAT_IS_NEW = 0.2
_MOST_GIVEN_UP = 10


class Past(NamedTuple):
    """What an earlier run has seen, as digests of the pixels at its input."""

    spec: InputSpec
    learned: Digests | None  # None if it is not known, so that any picture may be among them
    held: Digests
    # The search's held-out guess for a picture, with its score.
    answers: Mapping[int, tuple[str, float]] = {}

    def of(self, examples: Examples) -> tuple[Mask, Mask]:
        """Which pictures it learned from, and which it was validated on."""
        digests = examples.at(self.spec).digests()
        held = np.isin(digests, self.held)
        return ~held if self.learned is None else np.isin(digests, self.learned), held


def hold_out(
    examples: Examples, labels: Sequence[str], seed: int, past: Past | None = None
) -> tuple[Examples, Examples]:
    """Split into training and validation, which gets no model-labelled picture.

    After an earlier run, validation is that run's own and a part of what is new.
    """
    checked = ~np.array([*map(is_model_labelled, examples.originals())])
    free, held, share = checked, np.zeros(len(examples), bool), VALIDATION_SHARE
    if past:
        learned, held = past.of(examples)
        free = checked & ~np.isin(examples.groups, examples.groups[learned | held])
        share = _SHARE_OF_WHAT_IS_NEW
        held &= checked & ~learned
    for target, label in enumerate(labels or ["the data"]):
        if (count := len(np.unique(examples.groups[checked & (examples.targets == target)]))) < 2:
            unchecked = "" if checked.all() else " that are not model-labelled"
            raise DataError(
                f"Training needs at least 2 different images of each class{unchecked}, "
                f"and {label!r} has {count}. Add images, or remove its folder."
            )
    # A scene that is held out takes its model-labelled pictures out of training.
    scenes, sizes = np.unique(examples.scenes[~checked], return_counts=True)
    cheap = free & ~np.isin(examples.scenes, scenes[sizes > _MOST_GIVEN_UP])
    spare = cheap if np.sum(cheap) > np.sum(free) / 2 else free
    if spare.any():
        held[spare] = _held(examples[spare], share, seed)
    if not held.any():
        raise DataError("The earlier run has learned from every image. Add new ones to compare on.")
    whole = np.setdiff1d(examples.scenes[held], examples.scenes[checked & ~held])
    leaks = np.isin(examples.groups, examples.groups[held]) | np.isin(examples.scenes, whole)
    return examples[~held & ~(leaks & ~spare)], examples[held]


def _held(examples: Examples, share: float, seed: int) -> Mask:
    """Class by class. One with no small scene gives groups: it should not lose one of its days."""
    random = np.random.default_rng(seed)
    share = min(share, MOST_VALIDATION / len(examples))
    totals = np.bincount(examples.targets)
    # A scene may span classes, and is small only if it is so in each.
    parts, sizes = np.unique(np.c_[examples.scenes, examples.targets], axis=0, return_counts=True)
    large = parts[sizes > np.maximum(3 * share * totals[parts[:, 1]], 1), 0]
    held = np.zeros(len(examples), bool)
    for target in np.flatnonzero(totals).tolist():
        own = examples.targets == target
        groups, sizes = np.unique(examples.groups[own], return_counts=True)
        if len(groups) < 2:
            continue
        scenes = np.unique(examples.scenes[own])
        numbers, spare, count = examples.scenes, np.setdiff1d(scenes, large), len(scenes)
        if not len(spare):
            spare = groups[sizes <= max(3 * share * sizes.sum(), sizes.min())]
            numbers, count = examples.groups, len(groups)
        wanted = max(1, round(share * count)) - len(np.unique(numbers[own & held]))
        spare = np.setdiff1d(spare, numbers[held])
        held |= np.isin(numbers, random.permutation(spare)[: max(0, wanted)])
    for target, total in enumerate(totals):  # other classes' days may have taken most of a rare one
        while np.sum(taken := held & (examples.targets == target)) > max(1, total / 2):
            held &= examples.scenes != examples.scenes[taken][0]
    return held


def without_leaks(
    training: Examples, validation: Examples, labels: Sequence[str], seed: int, past: Past | None
) -> tuple[Examples, Examples]:
    """The user's own split, less the validation pictures that training has too."""
    clean = validation[~np.isin(validation.groups, training.groups)]
    if set(clean.targets) != set(validation.targets):
        say("The validation images of a whole class are in training too, so they are not used.")
        return hold_out(training, labels, seed, past)
    if len(clean) < len(validation):
        say(
            "Left out of validation, because they are also in the training data: "
            f"{len(validation) - len(clean):,}."
        )
    return training, clean
