"""From stored JSON or TOML to a dataclass. A default would be a guess, so none is used."""

from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

Record = TypeVar("Record")


class RecordError(ValueError):
    """Its message names the field, and follows the name of what holds it."""


def build(kind: type[Record], stored: object, **given: Any) -> Record:
    """`given` are the fields that are not stored. A `check` method, if there is one, is called."""
    return _record(kind, stored, "", given)


def _record(kind: Any, stored: object, prefix: str, given: dict[str, Any]) -> Any:
    if not isinstance(stored, dict):
        raise RecordError(f"has {prefix.rstrip('.') or 'contents'!r} of the wrong type")
    types = {field.name: field.type for field in fields(kind) if field.name not in given}
    if unknown := stored.keys() - types.keys():
        raise RecordError(f"has the unknown field {prefix + min(unknown)!r}")
    if missing := types.keys() - stored.keys():
        raise RecordError(f"lacks the field {prefix + min(missing)!r}")
    record = kind(**{n: _value(types[n], stored[n], prefix + n) for n in types}, **given)
    if hasattr(record, "check"):
        record.check()
    return record


def _value(kind: Any, stored: Any, name: str) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any:
        return stored
    if origin is UnionType:  # always with None
        return None if stored is None else _value(inner[0], stored, name)
    if is_dataclass(kind):
        return _record(kind, stored, f"{name}.", {})
    if origin is dict and isinstance(stored, dict):
        return {key: _value(inner[1], value, f"{name}.{key}") for key, value in stored.items()}
    if origin is list and isinstance(stored, list):
        return [_value(inner[0], each, name) for each in stored]
    if origin is tuple and isinstance(stored, list | tuple) and len(stored) == len(inner):
        return tuple(_value(part, each, name) for part, each in zip(inner, stored, strict=True))
    if type(stored) is kind or (kind is float and type(stored) is int):
        return stored
    raise RecordError(f"has {name!r} of the wrong type")
