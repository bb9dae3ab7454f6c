"""Numbers and lists as people read them."""

from collections.abc import Sequence


def metric(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.5f}" if name.endswith("mse") else f"{value:.2%}"


def milliseconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.2f}"


def file_size(size: int) -> str:
    return f"{size / 1e3:.0f} kB" if size < 1e6 else f"{size / 1e6:.2f} MB"


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
