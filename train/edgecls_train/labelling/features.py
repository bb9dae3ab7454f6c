"""A pretrained network's features of each picture, which are kept for the next start."""

import hashlib
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Pixels
from edgecls.preprocessing.spec import NEAR_RULE, Crop, InputSpec
from edgecls.system.files import atomic_write, cache_folder
from edgecls.system.zips import ZIP_DAMAGE

Features = NDArray[np.float16]
Network = Callable[[Pixels], Features]  # for a batch

BACKBONE, SIDE = "mobilenetv4", 224
# Each layer's width and weight. The deepest says what a picture shows, and the others how it looks.
LAYERS = {
    "blocks.2.0.dw_mid.conv": (192, 0.25),
    "blocks.3.0.dw_mid.conv": (576, 0.25),
    "conv_head": (1280, 1.0),
}
_SAMPLED_BYTES = 4096
_UNUSED_SECONDS = 30 * 86_400


def input_for(crop: Crop | None) -> InputSpec:
    return InputSpec(SIDE, SIDE, 3, NEAR_RULE, crop=crop)


def feature_network(weights_file: str | None) -> Network:
    from edgecls_train.backbones import feature_model
    from edgecls_train.fit.inference import traced

    model = feature_model(BACKBONE, SIDE, list(LAYERS), weights_file)
    return lambda batch: np.hstack(traced(model)(batch)).astype(np.float16)


def identity(path: str) -> str:
    """It outlasts a move, and needs only a small part of the file."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        status = os.fstat(file.fileno())
        file.seek(status.st_size // 2)
        known = b"%d %d %b" % (status.st_size, status.st_mtime_ns, file.read(_SAMPLED_BYTES))
    return hashlib.blake2b(known, digest_size=12).hexdigest()


class Cache:
    """By `identity`. It is only a shortcut, so failing to read or write it is no error."""

    def __init__(self, folder: Path, crop: Crop | None, weights_file: str | None) -> None:
        made_from = ascii((folder, BACKBONE, LAYERS, input_for(crop), weights_file))
        self._home = cache_folder() / "features" / hashlib.sha256(made_from.encode()).hexdigest()

    def load(self) -> dict[str, Features]:
        found: dict[str, Features] = {}
        for path in self._home.parent.glob("*/*.npz"):
            with suppress(OSError, *ZIP_DAMAGE, KeyError):
                if path.parent == self._home:
                    with np.load(path) as part:
                        found.update(zip(part["identities"].tolist(), part["rows"], strict=True))
                    path.touch()
                elif path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    path.unlink()
        return found

    def add(self, rows: Mapping[str, Features]) -> None:
        if not rows:
            return
        with suppress(OSError):
            self._home.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._home / f"{time.time_ns()}.npz", durable=False) as file:
                np.savez(file, identities=[*rows], rows=[*rows.values()])
