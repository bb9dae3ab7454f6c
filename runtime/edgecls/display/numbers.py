"""Numbers and lists as people read them."""

import re
from collections.abc import Mapping, Sequence


def metric(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name.endswith("count"):
        return f"{value:,.0f}"
    if name.endswith("auroc"):
        return f"{value:.4f}"
    return f"{value:.5f}" if name.endswith("mse") else f"{value:.2%}"


def expected_accuracy(metrics: Mapping[str, float]) -> str | None:
    return _expected(metrics, "expected_accuracy", "images")


def expected_false_alarms(metrics: Mapping[str, float]) -> str | None:
    return _expected(metrics, "expected_false_alarms", "good images")


def _expected(metrics: Mapping[str, float], name: str, counted: str) -> str | None:
    """From the metrics of a run or a manifest, if they have it."""
    if name not in metrics:
        return None
    low, high, count = (metrics[f"expected_{each}"] for each in ("low", "high", "count"))
    return (
        f"{metrics[name]:.1%} (95% interval {low:.1%} to {high:.1%}), "
        f"from {count:,.0f} held-out {counted}"
    )


def milliseconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.2f}"


def roughly(value: float, digits: int = 3) -> str:
    """With so many significant digits, as 150 where a format would give 1.5e+02."""
    return f"{float(f'{value:.{digits}g}'):.12g}"


def file_size(size: int) -> str:
    return f"{size / 1e3:.0f} kB" if size < 1e6 else f"{size / 1e6:.2f} MB"


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10, and is the same on every system."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
