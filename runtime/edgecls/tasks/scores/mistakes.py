"""Listing the pictures that a model got wrong."""

from collections.abc import Callable, Sequence
from typing import TypeVar

MOST_LISTED = 10

Mistake = TypeVar("Mistake")


def mistake_lines(mistakes: Sequence[Mistake], describe: Callable[[Mistake], str]) -> list[str]:
    if not mistakes:
        return []
    rest = f", of which --json lists all {len(mistakes):,}" if mistakes[MOST_LISTED:] else ""
    return ["", f"Mistakes{rest}:", *(f"  {describe(each)}" for each in mistakes[:MOST_LISTED])]
