"""Keeping validation honest: it shares no scene with training, where the data allows that."""

from collections.abc import Sequence

import numpy as np

from edgecls.errors import DataError
from edgecls.system.terminal import say
from edgecls_train.data.examples import Examples

VALIDATION_SHARE = 0.1
MOST_VALIDATION = 5000


def hold_out(examples: Examples, labels: Sequence[str], seed: int) -> tuple[Examples, Examples]:
    """Split into training and validation, class by class.

    A class with no small scene gives groups instead: the model should not lack one of its few days.
    """
    random = np.random.default_rng(seed)
    share = min(VALIDATION_SHARE, MOST_VALIDATION / len(examples))
    totals = np.bincount(examples.targets)
    # A scene may span classes, and is small only if it is so in each.
    parts, sizes = np.unique(np.c_[examples.scenes, examples.targets], axis=0, return_counts=True)
    large = parts[sizes > np.maximum(3 * share * totals[parts[:, 1]], 1), 0]
    held = np.zeros(len(examples), bool)
    for target, label in enumerate(labels or ["the data"]):
        own = examples.targets == target
        groups, sizes = np.unique(examples.groups[own], return_counts=True)
        if len(groups) < 2:
            raise DataError(
                f"Training needs at least 2 different pictures of each class, "
                f"and {label!r} has {len(groups)}. Add pictures, or remove its folder."
            )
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
    return examples[~held], examples[held]


def without_leaks(
    training: Examples, validation: Examples, labels: Sequence[str], seed: int
) -> tuple[Examples, Examples]:
    """The user's own split, less the validation pictures that training has too."""
    clean = validation[~np.isin(validation.groups, training.groups)]
    if set(clean.targets) != set(validation.targets):
        say("The validation pictures of a whole class are in training too, so they are not used.")
        return hold_out(training, labels, seed)
    if len(clean) < len(validation):
        say(f"Left out of validation, as training has them too: {len(validation) - len(clean):,}.")
    return training, clean
