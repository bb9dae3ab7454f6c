"""Lists of labels, as they come with models."""

import re
from collections import Counter
from collections.abc import Sequence

from edgecls.errors import OptionError

_INDEXED = re.compile(r"(\d{1,9})(?:\s*[:,;]\s*|\s+)(.+)")
_MOSTLY = 0.9  # ImageNet has a few names twice


def parse_labels(text: str) -> list[str]:
    """A label on each line, with or without its index before it."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    indexed = {int(m[1]): m[2] for line in lines if (m := _INDEXED.fullmatch(line))}
    from_zero = sorted(indexed) == list(range(len(lines)))
    from_one = len(lines) > 2 and list(indexed) == list(range(1, len(lines) + 1))
    if (from_zero or from_one) and not _are_amounts(indexed):
        return [indexed[index] for index in sorted(indexed)]
    return lines


def _are_amounts(indexed: dict[int, str]) -> bool:
    """As "1 star" and "2 stars", or "1 day", "2 weeks" and "3 months"."""
    names = {name.casefold() for name in indexed.values()}
    plurals = {name + ending for name in names for ending in ("s", "es")}
    if len(names - plurals) < _MOSTLY * len(indexed):
        return True
    return len(indexed) > 2 and all(name.endswith("s") == (n != 1) for n, name in indexed.items())


def class_names(labels: Sequence[str] | None, count: int) -> list[str]:
    """Names for another tool's `count` classes. A second "crane" becomes "crane (2)"."""
    if not labels:
        return [str(number) for number in range(count)]
    if len(labels) != count:
        raise OptionError(f"The model has {count} classes, and there are {len(labels)} labels.")
    seen: Counter[str] = Counter()
    names = []
    for label in labels:
        seen[label] += 1
        names.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return names
