"""The values that a stream's options may take: as flags, in a scene file, and in Python."""

from typing import Any

from edgecls.errors import OptionError

RANGES: dict[str, tuple[Any, Any]] = {
    "fps": (1e-6, 10_000),
    "smooth": (1, 1000),
    "hold": (0, 86_400),
    "min_score": (0, 1),
    "top": (1, 100_000),
    "save_limit": (0, 1e9),
}


def check_ranges(**options: Any) -> None:
    for name, (least, most) in RANGES.items():
        if (value := options.get(name)) is not None and not least <= value <= most:
            raise OptionError(f"{name} must be from {least:g} to {most:,.0f}, not {value}.")
