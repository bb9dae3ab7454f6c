"""A bundle: one file that holds a deploy, and carries it out when a board's Python runs it."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from edgecls.display.numbers import listed
from edgecls.errors import EdgeclsError, OptionError, require_extra
from edgecls.latency.photos import read_photos
from edgecls.model import load
from edgecls.modelfile.container import ModelFile, read_model_file
from edgecls.modelfile.manifest import GUESSING
from edgecls.modelfile.targets import TARGETS
from edgecls.modelfile.variants import read_chosen
from edgecls.outputs import check_outputs
from edgecls.serving.addresses import is_loopback
from edgecls.serving.service import Service
from edgecls.streams.names import NEED_FFMPEG, check_address, stream_kind
from edgecls.system.files import atomic_write
from edgecls.system.terminal import say
from edgecls.tasks import Task
from edgecls_devices.deployment.environment import Environment, zipped
from edgecls_devices.deployment.samples import record_samples

_MOST_SAMPLES = 16


@dataclass(frozen=True)
class Deployment:
    """The flags of `edgecls deploy`. Options that are not given again are kept."""

    name: str = "main"
    samples: Sequence[str | Path] = ()
    service: bool = False
    health_seconds: float = 60
    force: bool = False  # deploy a model that is no better than guessing
    new_labels: bool = False  # deploy a model whose labels differ from the running one's
    reset: bool = False  # keep no option of the last deploy
    loading: dict[str, Any] = field(default_factory=dict)  # the keywords of `edgecls.load`
    serving: dict[str, Any] = field(default_factory=dict)  # the fields of `Service` that are given

    @classmethod
    def of(cls, **options: Any) -> "Deployment":
        """The options that are not its own are the service's, with `listen` for its `host`."""
        own = {each.name: options.pop(each.name) for each in fields(cls) if each.name in options}
        serving = {"host" if n == "listen" else n: v for n, v in options.items() if v is not None}
        return cls(**own, serving=serving)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", self.name):
            raise OptionError(f"--name takes letters, digits, - and _, not {self.name!r}.")
        camera = self.serving.get("camera")
        if camera and stream_kind(camera) == "network":
            check_address(camera)
        elif camera and stream_kind(camera) not in ("picamera", "usb"):
            raise OptionError("--camera takes picamera, usb, /dev/video0, or a stream's address.")


def make_bundle(model: Path, board: dict[str, Any], how: Deployment) -> bytes:
    """`board` is what `probe.py` printed there."""
    require_extra("deploy", "Deploying", "packaging", "pip")
    present = board["releases"].get(how.name, {})
    file = _file_for(board, model, how.loading.get("engine"))
    loading = _loading(file, present, how)
    loaded = load(file.path, **loading)
    service = _service(board, present.get("service"), how, loaded.task)
    if not how.new_labels:
        _check_labels(loaded.labels, present.get("labels"))
    for warning in loaded.manifest.warnings:
        if warning.kind == GUESSING and not how.force:
            raise EdgeclsError(f"{file.path}: {warning.message} --force deploys it all the same.")
        say(f"Warning: {warning.message}")
    say(f"Deploying {file.path}")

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
        "labels": loaded.labels,
    }
    return bundled(how, job, contents)


def write_bundle(
    model: str | os.PathLike[str], board: dict[str, Any], out: Path, **options: Any
) -> None:
    """For another tool to carry to a board, and run there as `python3 FILE`."""
    bundle = make_bundle(Path(model), board, Deployment.of(**options))
    with atomic_write(out, mode=0o600) as file:  # it may hold a camera's password
        file.write(bundle)


def bundled(how: Deployment, job: dict[str, Any], contents: dict[str, bytes]) -> bytes:
    """With no model in `job`, it rolls back."""
    job = {"name": how.name, "health_seconds": how.health_seconds, **job}
    steps = Path(__file__).with_name("onboard.py").read_bytes()
    return zipped(
        {"__main__.py": steps, "job.json": json.dumps(job, default=os.fspath).encode(), **contents}
    )


def _check_labels(new: list[str], running: list[str] | None) -> None:
    if running is None or set(new) == set(running):
        return
    changes = {
        "adds": [n for n in new if n not in running],
        "drops": [n for n in running if n not in new],
    }
    told = " and ".join(f"{verb} {listed(names)}" for verb, names in changes.items() if names)
    raise EdgeclsError(
        f"Its labels differ from those of the model on the board: it {told}. "
        "Update whatever acts on them, and deploy again with --new-labels."
    )


def _file_for(board: dict[str, Any], model: Path, engine: str | None) -> ModelFile:
    file = read_chosen(model, engine)
    if file.format == "onnx" or board["machine"] != "armv7l" or board["python"] == "3.11":
        return file
    lacking = "No TFLite engine exists for this board's system."
    twin = file.manifest and file.path.with_name(TARGETS["onnx"].file_for(file.manifest.precision))
    if not (model.is_dir() and twin and twin.exists()):
        raise EdgeclsError(f"{lacking} Deploy the .onnx file.")
    say(f"{lacking} It gets the ONNX twin of {file.path.name}.")
    return read_model_file(twin)


def _loading(file: ModelFile, present: dict[str, Any], how: Deployment) -> dict[str, Any]:
    """The options that were given, and those of the last deploy that suit this file."""
    given = {n: v for n, v in how.loading.items() if v is not None and v is not False}
    kept = {} if how.reset else present.get("loading", {})
    suitable = {"threads"} if file.manifest else {"threads", "labels", "normalize", "bgr"}
    suitable.update(file.manifest.task.options if file.manifest else ())
    kept = {name: value for name, value in kept.items() if name in suitable - given.keys()}
    if kept:
        flags = ", ".join(f"--{name}" for name in kept)
        say(f"Keeping the last deploy's {flags}. --reset drops them.")
    return kept | given


def _service(
    board: dict[str, Any], present: dict[str, Any] | None, how: Deployment, task: Task
) -> dict[str, Any] | None:
    """What `service.py` passes to `serve`, and `onboard.py` needs to find it."""
    if not (how.service or how.serving or present):
        return None
    if board["root"]:
        raise EdgeclsError("The service must not run as root. Deploy as an ordinary user.")
    options = ({} if how.reset else dict(present or {})) | how.serving
    options.pop("needs_token", None)
    service = Service(**options)
    check_outputs(service, task)
    where = {"host": service.host, "port": service.port, "camera": service.camera}
    return options | where | {"needs_token": not is_loopback(service.host)}
