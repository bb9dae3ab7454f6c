"""Manifests and runs of earlier formats, brought up to date as they are read.

What was released must stay readable.
"""

from typing import Any

from edgecls.system.records import RecordError

FORMAT_VERSION = 3

Stored = dict[str, Any]


def migrated_manifest(stored: Stored) -> Stored:
    values, version = _without_version(stored)
    if version < 3:
        _task_section(values, version, threshold=_taken(values, "threshold", version))
        halves = values.get("task") == "autoencoder" and version == 2
        part: Stored = {"architecture": "", "work": {}}
        networks = {
            "encoder": {"input": values.get("input"), "outputs": ["code"], **part},
            "decoder": {"input": None, "outputs": ["scores"], **part},
        }
        values |= {"outputs": ["scores"], "networks": networks if halves else {}, "warnings": []}
    return values


def migrated_run(stored: Stored) -> Stored:
    values, version = _without_version(stored)
    if version < 3:
        _task_section(values, version, threshold=None)
        fault, flags = _taken(values, "fault", version), values.get("settings")
        flags = flags if isinstance(flags, dict) else {}
        values |= {
            "warnings": [{"kind": "guessing", "message": fault}] if fault else [],
            "noise": flags.get("noise") or (0.3 if flags.get("denoise") else 0.0),
            "light": 0.0,
            "quick": None,
            "memory": None,
            "fast": flags.get("fast"),
        }
    return values


def _without_version(stored: Stored) -> tuple[Stored, int]:
    values = dict(stored)
    version = values.pop("format_version", None)
    if type(version) is not int or version < 1:
        raise RecordError("has no valid format_version")
    if version > FORMAT_VERSION:
        raise RecordError(
            f"has format version {version}, and this edgecls reads up to {FORMAT_VERSION}. "
            "Upgrade edgecls"
        )
    return values, version


def _task_section(values: Stored, version: int, threshold: object) -> None:
    if version == 1 and isinstance(values.get("input"), dict):
        values["input"] = {"rotate": 0, "crop": None, **values["input"]}
    normal = _taken(values, "normal", version)
    if values.get("task") == "autoencoder":
        values["autoencoder"] = {"threshold": threshold, "normal": normal}
    else:
        values["classification"] = dict.fromkeys(
            ("unfamiliar_above", "pass_on_below", "pass_on_above")
        )


def _taken(values: Stored, name: str, version: int) -> Any:
    """A field that came with format 2, and moved in format 3."""
    if version == 2 and name not in values:
        raise RecordError(f"lacks the field {name!r}")
    return values.pop(name, None)
