"""A bundle: one file that holds a deploy, and carries it out when a board's Python runs it."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgecls.addresses import is_loopback
from edgecls.errors import EdgeclsError, OptionError, require_extra
from edgecls.files import write_file
from edgecls.latency.photos import read_photos
from edgecls.model import load
from edgecls.stream_names import NEED_FFMPEG, stream_kind
from edgecls.variants import find_variants
from edgecls_devices.deployment.environment import Environment, zipped
from edgecls_devices.deployment.samples import record_samples

_MOST_SAMPLES = 16
_SERVICE = {"host": "127.0.0.1", "port": 8000, "camera": None}


@dataclass(frozen=True)
class Deployment:
    """The flags of `edgecls deploy`. A service keeps the options that are not given again."""

    name: str = "main"
    samples: Sequence[str | Path] = ()
    service: bool = False
    listen: str | None = None
    port: int | None = None
    camera: str | None = None
    health_seconds: float = 60
    loading: dict[str, Any] = field(default_factory=dict)  # the keywords of `edgecls.load`

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", self.name):
            raise OptionError(f"--name takes letters, digits, - and _, not {self.name!r}.")
        if self.camera and stream_kind(self.camera) not in ("picamera", "usb", "network"):
            raise OptionError("--camera takes picamera, usb, /dev/video0, or a stream's address.")


def make_bundle(model: Path, board: dict[str, Any], how: Deployment) -> bytes:
    """`board` is what `probe.py` printed there."""
    require_extra("deploy", "Deploying", "packaging", "pip")
    service = _service(board, how)
    no_tflite = board["machine"] == "armv7l" and board["python"] != "3.11"
    files = find_variants(model) if model.is_dir() else [model]
    chosen = next((file for file in files if not no_tflite or file.suffix == ".onnx"), files[0])
    loaded = load(chosen, **how.loading)
    if no_tflite and loaded.file.format == "tflite":
        raise EdgeclsError(
            "No TFLite engine exists for this board's system. Deploy the .onnx file."
        )

    extras = ["serve"]
    extras += ["onnx"] * (loaded.file.format == "onnx" and board["machine"] != "armv7l")
    extras += ["camera"] * bool(service and stream_kind(service["camera"] or "") in NEED_FFMPEG)
    environment = Environment.of(board, extras)
    photos = read_photos(how.samples, _MOST_SAMPLES) if how.samples else []
    contents = {"model": loaded.file.content}
    contents |= {f"samples/{name}": data for name, data in record_samples(loaded, photos).items()}
    if f"{how.name}/envs/{environment.name}" not in board["environments"]:
        contents |= {f"wheels/{name}": data for name, data in environment.wheels().items()}
    digest = hashlib.sha256(loaded.file.content).hexdigest()
    job = {
        "model": f"{ascii(chosen.name)[1:-1]} ({digest[:12]})",
        "sha256": digest,
        "environment": environment.name,
        "service": service,
        "loading": {name: value for name, value in how.loading.items() if value is not None},
    }
    return bundled(how, job, contents)


def write_bundle(
    model: str | os.PathLike[str], board: dict[str, Any], out: Path, **options: Any
) -> None:
    """For another tool to carry to a board, and run there as `python3 FILE`."""
    write_file(out, make_bundle(Path(model), board, Deployment(**options)))


def bundled(how: Deployment, job: dict[str, Any], contents: dict[str, bytes]) -> bytes:
    """With no model in `job`, it rolls back."""
    job = {"name": how.name, "health_seconds": how.health_seconds, **job}
    steps = Path(__file__).with_name("onboard.py").read_bytes()
    return zipped({"__main__.py": steps, "job.json": json.dumps(job).encode(), **contents})


def _service(board: dict[str, Any], how: Deployment) -> dict[str, Any] | None:
    given = {"host": how.listen, "port": how.port, "camera": how.camera}
    given = {name: value for name, value in given.items() if value is not None}
    present = board["services"].get(how.name)
    if not (how.service or given or present):
        return None
    if board["root"]:
        raise EdgeclsError("The service must not run as root. Deploy as an ordinary user.")
    service: dict[str, Any] = _SERVICE | (present or {}) | given
    return service | {"needs_token": not is_loopback(service["host"])}
