"""Where an engine spends its time."""

from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from edgecls.errors import OptionError
from edgecls.latency.timing import contenders
from edgecls.model import load

_RUNS = 50
_LISTED = 10


def costliest_operations(model: Path, engine: str | None) -> dict[str, Any]:
    """Each costly operation's share of inference, from the first engine that can tell."""
    for path, name in contenders(model, engine):
        loaded = load(path, 1, name)
        if profile := getattr(import_module(f"edgecls.engines.{loaded.engine}"), "profile", None):
            frame = np.full(loaded.manifest.input.shape, 128, np.uint8)
            times: Counter[str] = profile(loaded.path.read_bytes(), frame, _RUNS)
            shares = {op: time / (times.total() or 1) for op, time in times.most_common(_LISTED)}
            return {"model": str(loaded.path), "engine": loaded.engine, "shares": shares}
    raise OptionError(
        "LiteRT gives no times for single operations. Profile the .onnx file instead."
    )
