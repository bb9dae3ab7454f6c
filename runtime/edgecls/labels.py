"""Lists of labels, as they come with models."""

import re
from collections import Counter

_INDEXED = re.compile(r"(\d+)(?:\s*[:,;]\s*|\s+)(.+)")


def parse_labels(text: str) -> list[str]:
    """A label on each line, with or without its index before it."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    indexed = {int(m[1]): m[2] for line in lines if (m := _INDEXED.fullmatch(line))}
    first = 1 if 0 not in indexed and len(lines) > 2 else 0
    amounts = len(set(indexed.values())) == 1  # "1 euro" and "2 euro" are names
    if not amounts and sorted(indexed) == list(range(first, first + len(lines))):
        return [indexed[index] for index in sorted(indexed)]
    return lines


def distinct(labels: list[str]) -> list[str]:
    """ImageNet has two classes called "crane". The second becomes "crane (2)"."""
    seen: Counter[str] = Counter()
    names = []
    for label in labels:
        seen[label] += 1
        names.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return names
