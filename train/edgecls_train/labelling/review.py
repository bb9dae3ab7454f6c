"""The labelled pictures that deserve another look."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from edgecls.arrays import Indices
from edgecls.datasets.dataset import same_class
from edgecls_train.labelling.embedding import GROUP, Embedding
from edgecls_train.labelling.pile import CHECKED, Picture

CONFLICT, WRONG_LABEL, MISTAKE, REJECTED = "conflict", "wrong label", "mistake", "rejected"

_VOTERS, _LEAST_VOTERS = 10, 5
_AGREEMENT = 0.9  # of the voters, on one other class
_LEAST_SIMILARITY = 0.5


class Doubt(NamedTuple):
    kind: str
    label: str  # that the pictures had when they were doubted
    rival: str | None
    pictures: list[Picture]

    @property
    def suggestion(self) -> str | None:
        return {CONFLICT: None, WRONG_LABEL: self.rival}.get(self.kind, self.label)


def open_doubts(doubts: Sequence[Doubt]) -> Iterator[Doubt]:
    """Those that nobody has settled, in groups that fit the page."""
    for doubt in doubts:
        if doubt.kind == CONFLICT:
            labelled = [each for each in doubt.pictures if each.label]
            settled = all(CHECKED in each.marks for each in labelled)
            left = [] if settled or len({each.label for each in labelled}) < 2 else labelled
        else:
            left = [p for p in doubt.pictures if p.label == doubt.label and CHECKED not in p.marks]
        for start in range(0, len(left), GROUP):
            yield doubt._replace(pictures=left[start : start + GROUP])


def of_labels(embedding: Embedding, pictures: Sequence[Picture], labels: Indices) -> list[Doubt]:
    """Copies under two labels, and then pictures whose neighbours nearly all have one other."""
    own = [pictures[number] for number in embedding.numbers]
    copies: dict[int, list[Picture]] = {}
    firsts: dict[int, int] = {}
    for one, other in embedding.twins.tolist():
        if other not in firsts and labels[one] != labels[other] and min(labels[[one, other]]) >= 0:
            first = firsts[other] = firsts.get(one, one)
            copies.setdefault(first, [own[first]]).append(own[other])
    conflicts = [Doubt(CONFLICT, "", None, each) for each in copies.values()]

    votes = labels[embedding.neighbours[:, 1:]]
    counted = (votes >= 0) & (embedding.similarities[:, 1:] > _LEAST_SIMILARITY)
    counted &= counted.cumsum(axis=1) <= _VOTERS
    voters, against = counted.sum(axis=1), (counted & (votes != labels[:, None])).sum(axis=1)
    sizes, found = np.bincount(labels[labels >= 0], minlength=1), []
    for row in np.flatnonzero((labels >= 0) & (against >= np.maximum(voters - 1, _LEAST_VOTERS))):
        tally = np.bincount(votes[row, counted[row]])
        # A class of a few pictures is outvoted by its neighbours wherever it is.
        if tally.max() >= _AGREEMENT * voters[row] and sizes[labels[row]] >= _VOTERS:
            voter = embedding.neighbours[row, 1:][counted[row] & (votes[row] == tally.argmax())][0]
            found.append((WRONG_LABEL, own[voter].label, own[row]))
    return conflicts + _grouped(found)


def of_model(
    answers: Mapping[int, str | None], pictures: Sequence[Picture], classes: Sequence[str]
) -> list[Doubt]:
    """`answers` has the model's label, or None, by the picture's number."""
    names = {answer: answer and same_class(answer, classes) for answer in set(answers.values())}
    found = [
        (MISTAKE if answer else REJECTED, names[answer], picture)
        for number, answer in answers.items()
        if (picture := pictures[number]).label not in (None, names[answer]) and not picture.by_model
    ]
    return _grouped(found)


def _grouped(found: Sequence[tuple[str, str | None, Picture]]) -> list[Doubt]:
    def key(each: tuple[str, str | None, Picture]) -> tuple[str, str, str]:
        return each[0], each[2].label or "", each[1] or ""

    doubts = [
        Doubt(kind, label, rival or None, [picture for _, _, picture in alike])
        for (kind, label, rival), alike in groupby(sorted(found, key=key), key)
    ]
    return sorted(doubts, key=lambda doubt: (doubt.kind, -len(doubt.pictures)))
