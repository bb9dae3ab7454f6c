"""Failures that a user can put right. Each message names the cause and the next step."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TypeVar

Row = TypeVar("Row")


class EdgeclsError(Exception):
    """The base of every error that edgecls raises on purpose."""


class OptionError(EdgeclsError, ValueError):
    """An option has a value that it does not accept."""


class UnknownNormalizationError(OptionError):
    """A file does not say how its input is normalised, and a guess could be silently wrong."""


class UnknownSizeError(OptionError):
    """A model takes pictures of any size, and does not say which it was trained on."""


class PictureError(EdgeclsError):
    """One picture cannot be read."""


class DataError(EdgeclsError):
    """A data set cannot be read or used."""


class StreamError(EdgeclsError):
    """A camera, stream or video cannot be read."""


class ModelError(EdgeclsError):
    """A model or a run is missing, damaged or too new."""


def look_up(table: Mapping[str, Row], name: str, what: str) -> Row:
    if name not in table:
        raise OptionError(f"Unknown {what} {name!r}. Choose from: {', '.join(table)}.")
    return table[name]


def missing_extra(extra: str, purpose: str) -> EdgeclsError:
    return EdgeclsError(
        f'{purpose} needs the {extra} extra. In your edgecls clone, run: pip install ".[{extra}]"'
    )


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Look for the modules without importing them, so a broken install keeps its own error."""
    if not all(map(find_spec, modules)):
        raise missing_extra(extra, purpose)
