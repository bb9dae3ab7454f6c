"""Putting together the pictures of one scene, object or burst, which must be held out together."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from edgecls.arrays import Indices
from edgecls.datasets import Dataset, Split
from edgecls.datasets.quality.likeness import find_links, joined
from edgecls.datasets.quality.survey import Survey
from edgecls.datasets.quality.views import from_fixed_camera
from edgecls.errors import ModelError, OptionError
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.spec import InputSpec
from edgecls_train.data.examples import Examples, decode_split
from edgecls_train.scenes import looks
from edgecls_train.scenes.times import taken_at

_MOST = 0.7  # of a class. A larger scene leaves too little to train or to validate on.
_LARGEST_IN_ONE_SCENE = 0.03
_BURST_SECONDS = 5  # between one picture and the next


@dataclass(frozen=True)
class Scenery:
    """What the grouping found out about the data as a whole."""

    fixed_camera: bool = False
    dated: bool = False  # its scenes are days
    lone: tuple[int, ...] = ()  # classes that are all one scene. Their groups stand in for scenes.
    unchecked: bool = False  # photos that could not be compared, as there were no weights


@dataclass(frozen=True)
class Grouping:
    """The numbers of `Examples`, for each picture of the survey."""

    groups: Indices
    scenes: Indices
    scenery: Scenery

    def decoded(self, seen: Survey, readable: Dataset, spec: InputSpec) -> dict[str, Examples]:
        splits = {}
        for name, split in readable.splits.items():
            own = seen.readable & (seen.splits == name)
            splits[name] = decode_split(split, spec, name, self.groups[own], self.scenes[own])
        return splits


def by_duplicates(seen: Survey) -> Grouping:
    """Each scene is only a group of near-duplicates of one class, with their exact copies."""
    fitted = _fitted(seen)
    _, first, inverse = np.unique(seen.copies[fitted], return_index=True, return_inverse=True)
    groups = np.arange(len(seen.copies))
    groups[fitted] = fitted[first][inverse]
    originals, merged, lone = np.sort(fitted[first]), groups.copy(), []
    for target in np.unique(seen.targets[originals]):
        members = originals[seen.targets[originals] == target]
        alone = np.arange(len(members))
        links = find_links(seen.thumbnails[members], alone)
        within = joined(alone, links)
        if np.bincount(within).max() > _MOST * len(members):  # then only the closest stay together
            lone.append(int(target))
            within = joined(alone, links, round(_LARGEST_IN_ONE_SCENE * len(members)))
        merged[members] = members[within]
    alike = joined(seen.copies, find_links(seen.thumbnails, originals))
    fixed = from_fixed_camera(seen, alike, among=fitted)[fitted].mean() > _MOST
    return Grouping(merged[groups], merged[groups], Scenery(bool(fixed), lone=tuple(lone)))


def by_scene(seen: Survey, spec: InputSpec, weights_file: str | None, compare: bool) -> Grouping:
    """A fixed camera's scenes are days. Others are bursts and, with `compare`, similar photos."""
    start, fitted = by_duplicates(seen), _fitted(seen)
    groups, scenery, targets = start.groups.copy(), start.scenery, seen.targets[fitted]
    everything = [each for split in seen.dataset.splits.values() for each in split.pictures]
    pictures = [everything[position] for position in fitted]
    times = [taken_at(each) for each in pictures]
    if scenery.fixed_camera:
        days = np.array([time.toordinal() if time else 0 for time in times])
        scenery = replace(scenery, dated=bool(days.any()))
        own, kinds = seen.copies[fitted], [days]  # near-duplicates of two days are two pictures
    else:
        all_alike = np.where(np.isin(targets, scenery.lone), targets, -2 - fitted)
        own, kinds = groups[fitted], [all_alike, _bursts(times, targets)]
        if compare and seen.thumbnails[fitted].any(axis=1).mean() > 0.5:  # photos, and not digits
            alike = _by_look(pictures, targets, spec, weights_file)
            scenery = replace(scenery, unchecked=not alike)
            kinds += alike
    found = _merged(own, *kinds)
    lone = [int(t) for t in np.unique(targets) if _is_one_scene(found[targets == t])]
    alone = np.isin(targets, lone)
    scenes = np.arange(len(groups))
    groups[fitted] = np.where(alone, groups[fitted], own)
    scenes[fitted] = len(groups) + _merged(groups[fitted], np.where(alone, -1 - fitted, found))
    return Grouping(groups, scenes, replace(scenery, lone=tuple(lone)))


def _fitted(seen: Survey) -> Indices:
    return np.flatnonzero(seen.readable & (seen.splits != "test"))


def _by_look(
    pictures: list[Source], targets: Indices, spec: InputSpec, weights_file: str | None
) -> list[Indices]:
    """The clusters, or nothing if the weights cannot be had."""
    try:
        network = looks.feature_network(weights_file)
    except (ModelError, OptionError):
        return _by_look(pictures, targets, spec, None) if weights_file else []
    spec = replace(spec, height=looks.SIDE, width=looks.SIDE, channels=3)
    examples = decode_split(Split(pictures, targets), spec, "for grouping")
    return [looks.cluster(looks.features_of(network, examples), targets)]


def _bursts(times: list[datetime | None], targets: Indices) -> Indices:
    seconds = np.array(
        [(time - datetime.min).total_seconds() if time else np.nan for time in times]
    )
    order = np.lexsort((seconds, targets))
    goes_on = (np.diff(seconds[order]) <= _BURST_SECONDS) & (np.diff(targets[order]) == 0)
    return np.r_[0, np.cumsum(~goes_on)][np.argsort(order)]


def _merged(*kinds: Indices) -> Indices:
    """Pictures that share a number of any kind end up with one number."""
    count, firsts = len(kinds[0]), []
    for numbers in kinds:
        _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    ends = np.tile(np.arange(count), len(kinds)), np.concatenate(firsts)
    links = coo_array((np.ones(len(ends[0])), ends), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.intp)


def _is_one_scene(scenes: NDArray[np.intp]) -> bool:
    return bool(np.unique(scenes, return_counts=True)[1].max() > _MOST * len(scenes))
