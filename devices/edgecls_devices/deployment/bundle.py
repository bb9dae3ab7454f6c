"""A bundle: one file that holds a deploy, and carries it out when a board's Python runs it."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgecls.errors import EdgeclsError, OptionError, require_extra
from edgecls.latency.photos import read_photos
from edgecls.model import load
from edgecls.modelfile.container import ModelFile, read_model_file
from edgecls.modelfile.manifest import FAULT
from edgecls.modelfile.variants import choose_variant
from edgecls.serving.addresses import is_loopback
from edgecls.streams.names import NEED_FFMPEG, check_address, stream_kind
from edgecls.system.files import atomic_write
from edgecls_devices.deployment.environment import Environment, zipped
from edgecls_devices.deployment.samples import record_samples

_MOST_SAMPLES = 16
_SERVICE = {"host": "127.0.0.1", "port": 8000, "camera": None}
_log = logging.getLogger("edgecls")


@dataclass(frozen=True)
class Deployment:
    """The flags of `edgecls deploy`. Options that are not given again are kept."""

    name: str = "main"
    samples: Sequence[str | Path] = ()
    service: bool = False
    listen: str | None = None
    port: int | None = None
    camera: str | None = None
    health_seconds: float = 60
    force: bool = False  # deploy a model that is no better than guessing
    reset: bool = False  # keep no option of the last deploy
    loading: dict[str, Any] = field(default_factory=dict)  # the keywords of `edgecls.load`

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", self.name):
            raise OptionError(f"--name takes letters, digits, - and _, not {self.name!r}.")
        if self.camera and stream_kind(self.camera) not in ("picamera", "usb", "network"):
            raise OptionError("--camera takes picamera, usb, /dev/video0, or a stream's address.")
        if self.camera and stream_kind(self.camera) == "network":
            check_address(self.camera)


def make_bundle(model: Path, board: dict[str, Any], how: Deployment) -> bytes:
    """`board` is what `probe.py` printed there."""
    require_extra("deploy", "Deploying", "packaging", "pip")
    present = board["releases"].get(how.name, {})
    service = _service(board, present.get("service"), how)
    file = _file_for(board, model, how.loading.get("engine"))
    loading = _loading(file, present, how)
    loaded = load(file.path, **loading)
    if (fault := loaded.manifest.provenance.get(FAULT)) and not how.force:
        raise EdgeclsError(f"{file.path}: {fault} --force deploys it all the same.")
    _log.warning("Deploying %s", file.path)

    extras = ["serve"]
    if file.format == "onnx" and board["machine"] != "armv7l":
        extras.append("onnx")
    if service and stream_kind(service["camera"] or "") in NEED_FFMPEG:
        extras.append("camera")
    environment = Environment.of(board, extras)
    photos = read_photos(how.samples, _MOST_SAMPLES) if how.samples else []
    contents = {"model": loaded.file.content}
    contents |= {f"samples/{name}": data for name, data in record_samples(loaded, photos).items()}
    if f"{how.name}/envs/{environment.name}" not in board["environments"]:
        contents |= {f"wheels/{name}": data for name, data in environment.wheels().items()}
    digest = hashlib.sha256(loaded.file.content).hexdigest()
    job = {
        "model": f"{ascii(file.path.name)[1:-1]} ({digest[:12]})",
        "sha256": digest,
        "environment": environment.name,
        "service": service,
        "loading": loading,
    }
    return bundled(how, job, contents)


def write_bundle(
    model: str | os.PathLike[str], board: dict[str, Any], out: Path, **options: Any
) -> None:
    """For another tool to carry to a board, and run there as `python3 FILE`."""
    bundle = make_bundle(Path(model), board, Deployment(**options))
    with atomic_write(out, mode=0o600) as file:  # it may hold a camera's password
        file.write(bundle)


def bundled(how: Deployment, job: dict[str, Any], contents: dict[str, bytes]) -> bytes:
    """With no model in `job`, it rolls back."""
    job = {"name": how.name, "health_seconds": how.health_seconds, **job}
    steps = Path(__file__).with_name("onboard.py").read_bytes()
    return zipped({"__main__.py": steps, "job.json": json.dumps(job).encode(), **contents})


def _file_for(board: dict[str, Any], model: Path, engine: str | None) -> ModelFile:
    file = read_model_file(choose_variant(model, engine)[0] if model.is_dir() else model)
    if file.format == "onnx" or board["machine"] != "armv7l" or board["python"] == "3.11":
        return file
    lacking = "No TFLite engine exists for this board's system."
    if not model.is_dir() or not file.path.with_suffix(".onnx").exists():
        raise EdgeclsError(f"{lacking} Deploy the .onnx file.")
    _log.warning("%s It gets the ONNX twin of %s.", lacking, file.path.name)
    return read_model_file(file.path.with_suffix(".onnx"))


def _loading(file: ModelFile, present: dict[str, Any], how: Deployment) -> dict[str, Any]:
    """The options that were given, and those of the last deploy that suit this file."""
    given = {n: v for n, v in how.loading.items() if v is not None and v is not False}
    kept = {} if how.reset else present.get("loading", {})
    suitable = {"threads"} if file.manifest else {"threads", "labels", "normalize", "bgr"}
    if file.manifest and file.manifest.threshold:
        suitable.add("threshold")
    kept = {name: value for name, value in kept.items() if name in suitable - given.keys()}
    if kept:
        flags = ", ".join(f"--{name}" for name in kept)
        _log.warning("Keeping the last deploy's %s. --reset drops them.", flags)
    return kept | given


def _service(
    board: dict[str, Any], present: dict[str, Any] | None, how: Deployment
) -> dict[str, Any] | None:
    given = {"host": how.listen, "port": how.port, "camera": how.camera}
    given = {name: value for name, value in given.items() if value is not None}
    if not (how.service or given or present):
        return None
    if board["root"]:
        raise EdgeclsError("The service must not run as root. Deploy as an ordinary user.")
    service: dict[str, Any] = _SERVICE | (present if present and not how.reset else {}) | given
    return service | {"needs_token": not is_loopback(service["host"])}
