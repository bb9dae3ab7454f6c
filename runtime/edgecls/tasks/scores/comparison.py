"""Whether a new classifier is better than an old one, picture by picture."""

from dataclasses import dataclass
from typing import Any

from edgecls.errors import DataError
from edgecls.tasks.scores.classification import ClassifierScores, Outcome
from edgecls.tasks.scores.intervals import change_interval
from edgecls.tasks.scores.mistakes import MOST_LISTED


@dataclass(frozen=True)
class Comparison:
    """A picture is right if it gets its own label, or none where both models lack its class."""

    pairs: list[tuple[Outcome, Outcome]]  # old, then new

    @classmethod
    def of(cls, old: ClassifierScores, new: ClassifierScores) -> "Comparison":
        if [each.input for each in old.outcomes] != [each.input for each in new.outcomes]:
            raise DataError("The two models could not read the same images. Remove those above.")
        # Once either model has a class, rejecting its pictures is no longer right.
        pairs = []
        for was, now in zip(old.outcomes, new.outcomes, strict=True):
            known = was.known or now.known
            pairs.append((was._replace(known=known), now._replace(known=known)))
        return cls(pairs)

    @property
    def fixed(self) -> list[tuple[Outcome, Outcome]]:
        return [(was, now) for was, now in self.pairs if now.is_right and not was.is_right]

    @property
    def broken(self) -> list[tuple[Outcome, Outcome]]:
        return [(was, now) for was, now in self.pairs if was.is_right and not now.is_right]

    @property
    def change(self) -> float:
        return (len(self.fixed) - len(self.broken)) / len(self.pairs)

    @property
    def interval(self) -> tuple[float, float]:
        return change_interval(len(self.fixed), len(self.broken), len(self.pairs))

    @property
    def verdict(self) -> str:
        return _verdict(*self.interval)

    def to_json(self) -> dict[str, Any]:
        def listed(pairs: list[tuple[Outcome, Outcome]]) -> list[dict[str, Any]]:
            return [now.to_json() | {"old_label": was.to_json()["label"]} for was, now in pairs]

        figures = {"verdict": self.verdict, "change": self.change, "interval": self.interval}
        return figures | {"fixed": listed(self.fixed), "broken": listed(self.broken)}

    def lines(self) -> list[str]:
        return [
            f"Of {len(self.pairs):,} images, it fixes {len(self.fixed):,} and breaks "
            f"{len(self.broken):,}{':' if self.broken else '.'}",
            *(
                f"  {now.input}: {now.truth}, was {was.answer}, now {now.answer}"
                for was, now in self.broken[:MOST_LISTED]
            ),
            *(["  --json lists them all."] if self.broken[MOST_LISTED:] else []),
            conclusion(len(self.fixed), len(self.broken), len(self.pairs)),
        ]


def conclusion(fixed: int, broken: int, count: int) -> str:
    low, high = (100 * each for each in change_interval(fixed, broken, count))
    change, verdict = 100 * (fixed - broken) / count, _verdict(low, high)
    return f"That is {change:+.1f} points (95% interval {low:+.1f} to {high:+.1f}). " + (
        "The difference could be chance."
        if verdict == "unclear"
        else f"The new model is {verdict}, by more than chance."
    )


def _verdict(low: float, high: float) -> str:
    return "better" if low > 0 else "worse" if high < 0 else "unclear"
