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
from edgecls.modelfile.container import ModelFile
from edgecls.modelfile.foreign import FOR_OTHER_TOOLS
from edgecls.modelfile.manifest import GUESSING
from edgecls.outputs import check_outputs
from edgecls.outputs.options import PEM
from edgecls.scene import Scene, filled_in
from edgecls.scenefile import read_scene_file
from edgecls.serving.access.addresses import is_loopback
from edgecls.serving.service import Service
from edgecls.streams.names import NEED_FFMPEG, check_address, stream_kind
from edgecls.system.files import atomic_write, is_scene
from edgecls.system.terminal import say
from edgecls.system.text import read_text
from edgecls_devices.deployment.environment import Environment, zipped
from edgecls_devices.deployment.files import file_for, files_of_model, files_of_scene
from edgecls_devices.deployment.samples import record_samples

_MOST_SAMPLES = 16
_WATCHDOG_SECONDS = 60  # which includes starting, on the slowest board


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
        _check_camera(self.serving.get("camera"))


def make_bundle(model: Path, board: dict[str, Any], how: Deployment) -> bytes:
    """`board` is what `probe.py` printed there."""
    require_extra("deploy", "Deploying", "packaging", "pip")
    present, stated = board["releases"].get(how.name, {}), {}
    if is_scene(model):
        scene_file, loading = read_scene_file(model), _loading(None, present, how)
        files, stated = files_of_scene(scene_file, board, loading), scene_file.options
        stated = stated | _certificate(scene_file.local_options)
    else:
        file = file_for(board, model, how.loading.get("engine"))
        model, loading = file.path, _loading(file, present, how)
        files = files_of_model(file, loading)
    flags = _flags(present, stated, how)
    service = None
    if how.service or flags or stated or present.get("service"):
        service = _service(board, filled_in(stated, model, how.serving) | flags, files.scene)
    _check_models(files.scene, present, how)
    say(f"Deploying {model}" + (f" in place of {present['model']}" if "model" in present else ""))

    environment = Environment.of(board, _extras(board, files.scene, service or {}))
    photos = read_photos(how.samples, _MOST_SAMPLES) if how.samples else []
    samples = record_samples(files.scene, photos)
    contents = files.contents | {f"samples/{name}": data for name, data in samples.items()}
    if f"{how.name}/envs/{environment.name}" not in board["environments"]:
        contents |= {f"wheels/{name}": data for name, data in environment.wheels().items()}
    job = {
        "model": f"{ascii(model.name)[1:-1]} ({files.sha256[:12]})",
        "file": files.main,
        "files": {name: hashlib.sha256(data).hexdigest() for name, data in files.contents.items()},
        "sha256": files.sha256,
        "environment": environment.name,
        "service": service,
        "flags": flags,
        "watchdog_seconds": _WATCHDOG_SECONDS,
        "loading": loading,
        "labels": files.scene.lone and files.scene.lone.labels,
        "regions": {r.name: r.model.labels for r in files.scene.regions if r.name},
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


def _check_camera(camera: str | None) -> None:
    if camera and stream_kind(camera) == "network":
        check_address(camera)
    elif camera and stream_kind(camera) not in ("picamera", "usb"):
        raise OptionError("A board's camera is picamera, usb, /dev/video0, or a stream's address.")


def _check_models(scene: Scene, present: dict[str, Any], how: Deployment) -> None:
    running = {None: present.get("labels"), **present.get("regions", {})}
    running = {name: labels for name, labels in running.items() if labels is not None}
    if running and not how.new_labels and all(r.name not in running for r in scene.regions):
        # A scene takes the place of a lone model or of another scene, or the reverse.
        new = [label for region in scene.regions for label in region.model.labels]
        _check_labels("", new, [label for labels in running.values() for label in labels])
    for name, model, *_ in scene.regions:
        about = f"regions.{name}: " if name else ""
        if not how.new_labels:
            _check_labels(about, model.labels, running.get(name))
        for warning in model.manifest.warnings:
            if warning.kind == GUESSING and not how.force:
                raise EdgeclsError(f"{about}{warning.message} --force deploys it all the same.")
            say(f"Warning: {about}{warning.message}")


def _check_labels(about: str, new: list[str], running: list[str] | None) -> None:
    if running is None or set(new) == set(running):
        return
    changes = {
        "adds": [n for n in dict.fromkeys(new) if n not in running],
        "drops": [n for n in dict.fromkeys(running) if n not in new],
    }
    told = " and ".join(f"{verb} {listed(names)}" for verb, names in changes.items() if names)
    raise EdgeclsError(
        f"{about}Its labels differ from those of the model on the board: it {told}. "
        "To replace that model, add --new-labels, and update whatever acts on its labels. To keep "
        "both, give this one a --name, and its service a --port."
    )


def _loading(file: ModelFile | None, present: dict[str, Any], how: Deployment) -> dict[str, Any]:
    """The options that were given, and those of the last deploy that suit this file or a scene."""
    given = {n: v for n, v in how.loading.items() if v is not None and v is not False}
    kept = {} if how.reset else present.get("loading", {})
    suitable = {"threads"}
    if file:
        suitable.update(file.manifest.task.options if file.manifest else FOR_OTHER_TOOLS)
    kept = {name: value for name, value in kept.items() if name in suitable - given.keys()}
    _say_kept(kept)
    return kept | given


def _flags(present: dict[str, Any], stated: dict[str, Any], how: Deployment) -> dict[str, Any]:
    """The service's flags, and those of the last deploy that no scene file now states."""
    kept = {} if how.reset else present.get("flags", present.get("service")) or {}
    dropped = {"needs_token", *stated, *how.serving}
    kept = {name: value for name, value in kept.items() if name not in dropped}
    _say_kept(kept)
    return kept | how.serving | _certificate(how.serving)


def _say_kept(kept: dict[str, Any]) -> None:
    """Without their values, which may hold passwords."""
    names = ("listen" if name == "host" else name for name, value in kept.items() if value)
    if flags := ", ".join(f"--{name.replace('_', '-')}" for name in names):
        say(f"Keeping the last deploy's {flags}. --reset drops them.")


def _certificate(options: dict[str, Any]) -> dict[str, str]:
    """The broker's travels with the options, since the board lacks its file."""
    if "mqtt_ca" not in options:
        return {}
    _, start, rest = read_text(Path(options["mqtt_ca"])).partition(PEM)
    if not start:
        raise OptionError(f"{options['mqtt_ca']} is not a PEM certificate.")
    return {"mqtt_ca": start + rest}


def _service(board: dict[str, Any], options: dict[str, Any], scene: Scene) -> dict[str, Any]:
    """What `service.py` passes to `serve`, and `onboard.py` needs to find it."""
    if board["root"]:
        raise EdgeclsError("The service must not run as root. Deploy as an ordinary user.")
    service = Service(**options)
    _check_camera(service.camera)
    check_outputs(service, scene.with_min_score(service.min_score))
    where = {"host": service.host, "port": service.port, "camera": service.camera}
    return options | where | {"needs_token": not is_loopback(service.host)}


def _extras(board: dict[str, Any], scene: Scene, service: dict[str, Any]) -> list[str]:
    has_onnx = any(region.model.file.format == "onnx" for region in scene.regions)
    needed = {
        "serve": True,
        "onnx": has_onnx and board["machine"] != "armv7l",
        "camera": stream_kind(service.get("camera") or "") in NEED_FFMPEG,
        "mqtt": service.get("mqtt"),
    }
    return [extra for extra, is_needed in needed.items() if is_needed]
