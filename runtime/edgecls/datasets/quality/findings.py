"""What a survey means for the person who owns the pictures."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgecls.arrays import Indices
from edgecls.datasets import Dataset, read_dataset
from edgecls.datasets.quality.likeness import find_links, joined
from edgecls.datasets.quality.survey import Survey, survey
from edgecls.datasets.quality.views import from_fixed_camera
from edgecls.display.numbers import listed

_IMBALANCED = 3
_RESAVED = 0.985  # closer than this, two photos are the same one, and cannot be of two classes


@dataclass(frozen=True)
class Findings:
    """Counts are of readable pictures. Each inner list is one group of pictures."""

    classes: dict[str, int]
    splits: dict[str, dict[str, int]]  # by class, or under "" for pictures without a label
    imbalance: float | None  # the largest training class over the smallest
    unreadable: list[str]
    errors: list[str]  # why, in the same order
    duplicates: list[list[str]]
    near_duplicates: list[list[str]]
    conflicts: list[list[str]]  # the same picture under two labels
    leaks: list[list[str]]  # duplicates or near-duplicates in two splits
    fixed_camera: int  # frames that are alike by nature. Only exact copies of them are reported.

    @classmethod
    def of(cls, seen: Survey) -> "Findings":
        labels, splits = seen.dataset.labels, dict[str, dict[str, int]]()
        for name, split in seen.dataset.splits.items():
            targets = seen.targets[seen.readable & (seen.splits == name)]
            splits[name] = (
                {"": len(targets)}
                if split.targets is None
                else dict(
                    zip(labels, np.bincount(targets, None, len(labels)).tolist(), strict=True)
                )
            )
        training: list[int] = [count for label, count in splits.get("train", {}).items() if label]
        links = find_links(seen.thumbnails, np.unique(seen.copies))
        fixed = from_fixed_camera(seen, joined(seen.copies, links))
        links = [link for link in links if not fixed[link.first]]
        alike = _members(joined(seen.copies, links))
        same = _members(joined(seen.copies, [k for k in links if k.likeness > _RESAVED]))

        def named(groups: list[list[int]]) -> list[list[str]]:
            return [[seen.name(position) for position in group] for group in groups]

        return cls(
            {label: sum(each.get(label, 0) for each in splits.values()) for label in labels},
            splits,
            max(training) / min(training) if training and all(training) else None,
            [seen.name(position) for position in seen.errors],
            list(seen.errors.values()),
            named(_members(seen.copies)),
            named([group for group in alike if len(set(seen.copies[group])) > 1]),
            named([group for group in same if len(set(seen.targets[group]) - {-1}) > 1]),
            named([group for group in alike if len(set(seen.splits[group])) > 1]),
            int(fixed.sum()),
        )

    def remarks(self, examples: int) -> Iterator[str]:
        """What deserves a look, each with up to this many `examples` on the lines below it."""
        if self.imbalance and self.imbalance >= _IMBALANCED:
            counts = self.splits["train"]
            yield (
                f"Imbalance: {max(counts, key=counts.__getitem__)} has {self.imbalance:.1f} times "
                f"as many training images as {min(counts, key=counts.__getitem__)}. "
                "Training makes up for that by using every class equally often."
            )
        for groups, remark in [
            (self.duplicates, "Groups of exact duplicates: {0}."),
            (self.near_duplicates, "Groups of near-duplicates: {0}."),
            (self.conflicts, "Images under two labels: {0}. Remove each from the wrong class."),
            (self.leaks, "Images with a copy in another split: {1}. They inflate accuracy."),
        ]:
            if groups:
                yield remark.format(len(groups), sum(map(len, groups)))
                yield from (f"  {listed(group, 4)}" for group in groups[:examples])


def check(data: Dataset | str | os.PathLike[str]) -> Findings:
    """Count the classes, and find unreadable pictures, duplicates, conflicts and leaks."""
    return Findings.of(survey(data if isinstance(data, Dataset) else read_dataset(data)))


def _members(groups: Indices) -> list[list[int]]:
    """The positions in each group of two or more."""
    members = defaultdict(list)
    for position in np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        members[groups[position]].append(position)
    return list(members.values())
