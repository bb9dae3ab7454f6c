"""The pictures that the search learns from and is judged on."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from edgecls.arrays import Indices
from edgecls.datasets.dataset import Split
from edgecls.datasets.sorting import is_model_labelled
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.spec import InputSpec
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.data.examples import Examples, balanced_order, decode_split
from edgecls_train.data.problem import Problem

MOST_JUDGED = 2000
_ENOUGH_TO_JUDGE_ALONE = 1000
_FOLDS = 2
_MOST_EXAMINED = 10_000
_EXAMPLES_OF_A_CLASS = 10  # with fewer, a linear head says little of what its network can do


@dataclass(frozen=True)
class Fold:
    training: Indices  # positions in the pool
    held: Indices  # positions in `Pool.judged`


@dataclass(frozen=True)
class Pool:
    """The training and validation pictures. Trials are compared on those at `judged`."""

    sources: list[Source]
    targets: Indices
    groups: Indices
    scenes: Indices
    classes: int
    training: Indices
    validation: Indices
    judged: Indices
    folds: list[Fold]
    variation: Augmentation
    seed: int
    _whole: dict[InputSpec, Examples] = field(default_factory=dict)

    @property
    def large(self) -> bool:
        """Whether the validation split judges alone, so that one fit serves trial and result."""
        return len(self.folds) == 1

    def decoded(self, positions: Indices, spec: InputSpec) -> Examples:
        if len(self.sources) <= 2 * MOST_JUDGED:  # every fold and fit wants most of them
            if spec not in self._whole:
                whole = Split(self.sources, self.targets)
                self._whole[spec] = decode_split(
                    whole, spec, f"at {spec}", self.groups, self.scenes
                )
            return self._whole[spec][positions]
        split = Split([self.sources[position] for position in positions], self.targets[positions])
        return decode_split(
            split, spec, f"at {spec}", self.groups[positions], self.scenes[positions]
        )

    def examined(self, spec: InputSpec) -> Examples:
        """The judged pictures and, among hundreds of classes, more for a head to learn from.

        Each is in a light of its own, if the light is to be varied.
        """
        lacking = max(0, min(_EXAMPLES_OF_A_CLASS * self.classes, _MOST_EXAMINED) - MOST_JUDGED)
        others = self.sample(np.setdiff1d(self.training, self.judged), lacking, self.seed)
        return self.decoded(np.r_[self.judged, others], spec).varied(self.variation, self.seed)

    def sample(self, positions: Indices, count: int, seed: int) -> Indices:
        return positions[balanced_order(self.targets[positions], seed)[:count]]


def make_pool(problem: Problem, seed: int) -> Pool:
    parts = (problem.training, problem.validation)
    targets, groups, scenes = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("targets", "groups", "scenes")
    )
    training, validation = np.split(np.arange(len(targets)), [len(problem.training)])
    classes, unseen = len(problem.labels), validation[problem.unseen]

    large = len(unseen) >= _ENOUGH_TO_JUDGE_ALONE and len(set(targets[unseen])) == classes
    # A near-duplicate adds no evidence. One under another label counts for its own class.
    sources = [source for part in parts for source in part.originals()]
    checked = np.flatnonzero([not is_model_labelled(source) for source in sources])
    _, distinct = np.unique((groups * classes + targets)[checked], return_index=True)
    eligible = unseen if large else np.sort(checked[distinct])
    judged = np.sort(eligible[balanced_order(targets[eligible], seed)[:MOST_JUDGED]])
    if large:
        folds = [Fold(training, np.arange(len(judged)))]
    else:
        splitter = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=seed)
        folds = [
            Fold(np.flatnonzero(~np.isin(scenes, scenes[judged[held]])), held)
            for _, held in splitter.split(judged, targets[judged], scenes[judged])
        ]
    return Pool(
        sources=sources,
        targets=targets,
        groups=groups,
        scenes=scenes,
        classes=classes,
        training=training,
        validation=validation,
        judged=judged,
        folds=folds,
        variation=problem.variation,
        seed=seed,
    )
