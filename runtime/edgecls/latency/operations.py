"""Where an engine spends its time."""

from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any

from edgecls.errors import OptionError
from edgecls.latency.footprint import load_to_time
from edgecls.latency.timing import contenders

_RUNS = 50
_LISTED = 10


def costliest_operations(model: Path, engine: str | None) -> dict[str, Any]:
    """Each costly operation's share of inference, from the first engine that can tell."""
    for path, name in contenders(model, engine):
        if not (loaded := load_to_time(path, 1, name).lone):
            raise OptionError("--profile is for one model, not a scene.")
        if profile := getattr(import_module(f"edgecls.engines.{loaded.engine}"), "profile", None):
            times: Counter[str] = profile(loaded.file.content, _RUNS)
            shares = {op: time / (times.total() or 1) for op, time in times.most_common(_LISTED)}
            return {"model": str(loaded.path), "engine": loaded.engine, "shares": shares}
    raise OptionError(
        "LiteRT gives no times for single operations. Profile the .onnx file instead."
    )
