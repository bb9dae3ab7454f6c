"""Keeping validation honest: no picture there has a copy, or a near one, in training."""

from collections.abc import Sequence

import numpy as np

from edgecls.arrays import Indices
from edgecls.datasets.quality.likeness import find_links, joined
from edgecls.datasets.quality.survey import Survey
from edgecls.errors import DataError
from edgecls.system.terminal import say
from edgecls_train.data.examples import Examples

VALIDATION_SHARE = 0.1
MOST_VALIDATION = 5000
_LARGEST_GROUP = 0.7  # of its class. A larger one leaves too little to train or to validate on.
_LARGEST_IN_ONE_SCENE = 0.03


def group_pictures(seen: Survey) -> Indices:
    """A number for each picture that its duplicates, and near-duplicates of its class, share."""
    fitted = np.flatnonzero(seen.readable & (seen.splits != "test"))
    _, first, inverse = np.unique(seen.copies[fitted], return_index=True, return_inverse=True)
    groups = np.arange(len(seen.copies))
    groups[fitted] = fitted[first][inverse]
    originals = np.sort(fitted[first])
    merged = groups.copy()
    for target in np.unique(seen.targets[originals]):
        members = originals[seen.targets[originals] == target]
        alone = np.arange(len(members))
        links = find_links(seen.thumbnails[members], alone)
        within = joined(alone, links)
        if links and np.bincount(within).max() > _LARGEST_GROUP * len(members):
            name = repr(seen.dataset.labels[target]) if target >= 0 else "the data"
            say(
                f"Most pictures of {name} look alike, as from a fixed camera. Only the closest are "
                "kept together, so validation may flatter: --test on another day's pictures."
            )
            within = joined(alone, links, round(_LARGEST_IN_ONE_SCENE * len(members)))
        merged[members] = members[within]
    return merged[groups]


def hold_out(examples: Examples, labels: Sequence[str], seed: int) -> tuple[Examples, Examples]:
    """Split into training and validation, class by class. Each group stays on one side."""
    random = np.random.default_rng(seed)
    share = min(VALIDATION_SHARE, MOST_VALIDATION / len(examples))
    held = []
    for target, label in enumerate(labels or ["the data"]):
        groups, sizes = np.unique(examples.groups[examples.targets == target], return_counts=True)
        if len(groups) < 2:
            raise DataError(
                f"Training needs at least 2 different pictures of each class, "
                f"and {label!r} has {len(groups)}. Add pictures, or remove its folder."
            )
        small_enough = groups[sizes <= max(3 * share * sizes.sum(), sizes.min())]
        held.append(random.permutation(small_enough)[: max(1, round(share * len(groups)))])
    validation = np.isin(examples.groups, np.concatenate(held))
    return examples[~validation], examples[validation]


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
