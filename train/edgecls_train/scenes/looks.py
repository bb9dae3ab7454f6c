"""Clustering photos that look like one scene, by a pretrained network's features."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from edgecls.arrays import Floats, Indices
from edgecls.system.terminal import Progress
from edgecls_train.backbones import feature_model
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.fit.inference import depths_of

SIDE = 160
_BACKBONE, _CUT = "mobilenetv4", "conv_head"
# As a cosine distance. On bursts that were made by cropping and turning photos, so that the true
# scenes were known, this gave the best estimates of accuracy.
_FURTHEST = 0.35
_MOST_AT_ONCE = 2000  # clustering takes time and memory as the square of this


@lru_cache(1)
def feature_network(weights_file: str | None) -> keras.Model:
    """It raises `ModelError` offline, and `OptionError` if the file is another backbone's."""
    return feature_model(_BACKBONE, SIDE, [_CUT], weights_file)


def features_of(network: keras.Model, examples: Examples) -> Floats:
    rows = []
    with Progress("Grouping similar images", len(examples)) as report:
        for batch in examples.batches(128):
            rows += depths_of(network, batch)
            report(sum(map(len, rows)))
    return normalize(np.concatenate(rows))


def cluster(features: Floats, targets: Indices) -> Indices:
    """A number for each picture, which those of one scene and class share.

    Pictures of two classes cannot be the same shot, so the usual distance to the nearest picture of
    another class is how close they come by chance. Pictures that are closer belong together.
    """
    sample = np.array_split(np.arange(0, len(targets), 1 + len(targets) // _MOST_AT_ONCE), 16)
    nearest = [
        np.where(targets[rows, None] == targets, -1, features[rows] @ features.T).max(axis=1)
        for rows in sample
    ]
    limit = min(_FURTHEST, 1 - float(np.median(np.concatenate(nearest))))
    numbers = np.zeros(len(targets), np.intp)
    for target in np.unique(targets):
        for block in _blocks(features, np.flatnonzero(targets == target)):
            numbers[block] = numbers.max() + _within(features[block], limit)
    return numbers


def _within(features: Floats, limit: float) -> Indices:
    """Clusters, numbered from 1, whose members are on average no further apart than `limit`."""
    if len(features) == 1:
        return np.ones(1, np.intp)
    distances = np.maximum(1 - features @ features.T, 0)[np.triu_indices(len(features), 1)]
    return fcluster(linkage(distances, "average"), limit, "distance")


def _blocks(features: Floats, members: Indices) -> Iterator[Indices]:
    """Halve a large class along the direction in which it varies most."""
    if len(members) <= _MOST_AT_ONCE:
        yield members
        return
    own = features[members]
    along, _, _ = randomized_svd(own - own.mean(axis=0), 1, random_state=0)
    for half in np.array_split(members[np.argsort(along[:, 0])], 2):
        yield from _blocks(features, half)
