"""The pictures that the search learns from and is judged on."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.model_selection import StratifiedKFold

from edgecls.arrays import Indices
from edgecls.datasets.dataset import Split
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.spec import InputSpec
from edgecls_train.data.examples import Examples, balanced_order, decode_split
from edgecls_train.data.problem import Problem

MOST_JUDGED = 2000
_ENOUGH_TO_JUDGE_ALONE = 1000
_FOLDS = 2


@dataclass(frozen=True)
class Fold:
    training: Indices  # positions in the pool
    held: Indices  # positions in `Pool.judged`


@dataclass(frozen=True)
class Pool:
    """The training and validation pictures. Trials are compared on those at `judged`."""

    sources: list[Source]
    targets: Indices
    classes: int
    training: Indices
    validation: Indices
    judged: Indices
    folds: list[Fold]
    _whole: dict[InputSpec, Examples] = field(default_factory=dict)

    @property
    def large(self) -> bool:
        """Whether the validation split judges alone, so that one fit serves trial and result."""
        return len(self.folds) == 1

    def decoded(self, positions: Indices, spec: InputSpec) -> Examples:
        if len(self.sources) <= 2 * MOST_JUDGED:  # every fold and fit wants most of them
            if spec not in self._whole:
                whole = Split(self.sources, self.targets)
                self._whole[spec] = decode_split(whole, spec, f"at {spec}")
            return self._whole[spec][positions]
        split = Split([self.sources[position] for position in positions], self.targets[positions])
        return decode_split(split, spec, f"at {spec}")

    def sample(self, positions: Indices, count: int, seed: int) -> Indices:
        return positions[balanced_order(self.targets[positions], seed)[:count]]


def make_pool(problem: Problem, seed: int) -> Pool:
    parts = (problem.training, problem.validation)
    targets = np.concatenate([part.targets for part in parts])
    numbers = np.concatenate([part.groups for part in parts])
    _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    groups = first[inverse]  # each named by the position of its first picture
    training, validation = np.split(np.arange(len(targets)), [len(problem.training)])
    classes = len(problem.labels)

    large = len(validation) >= _ENOUGH_TO_JUDGE_ALONE and len(set(targets[validation])) == classes
    # A copy would give its twin away. One under another label counts for its own class.
    _, distinct = np.unique(groups * classes + targets, return_index=True)
    eligible = validation if large else np.sort(distinct)
    judged = np.sort(eligible[balanced_order(targets[eligible], seed)[:MOST_JUDGED]])
    if large:
        folds = [Fold(training, np.arange(len(judged)))]
    else:
        splitter = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed)
        folds = [
            Fold(np.flatnonzero(~np.isin(groups, groups[judged[held]])), held)
            for _, held in splitter.split(judged, targets[judged])
        ]
    sources = [source for part in parts for source in part.originals()]
    return Pool(sources, targets, classes, training, validation, judged, folds)
