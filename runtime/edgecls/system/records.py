"""From stored values to a dataclass."""

from dataclasses import fields
from types import GenericAlias
from typing import Any, get_args

from edgecls.errors import ModelError


def build(cls: Any, values: dict[str, Any]) -> Any:
    """Make a dataclass from exactly its fields: a default would be a guess."""
    types = {field.name: _classes(field.type) for field in fields(cls)}
    if unknown := values.keys() - types.keys():
        raise ModelError(f"its manifest has the unknown field {min(unknown)!r}")
    for name, expected in types.items():
        value = values.get(name)
        if name not in values or isinstance(value, bool) or not isinstance(value, expected):
            raise ModelError(f"its manifest's field {name!r} is missing or of the wrong type")
    return cls(**values)


def _classes(annotation: Any) -> Any:
    if isinstance(annotation, GenericAlias):
        return annotation.__origin__
    return tuple(map(_classes, get_args(annotation))) or annotation
