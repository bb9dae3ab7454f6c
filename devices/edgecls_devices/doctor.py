"""What this machine has, and what is wrong with its install."""

import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from edgecls.engines import ENGINES
from edgecls.streams.readers.webcams import find_webcams
from edgecls.system.machine import describe_machine, library_versions, read_thermals
from edgecls.system.native_logs import native_logs_silenced
from edgecls_devices.profile import all_profiles

SYSTEM_PACKAGES = Path("/usr/lib/python3/dist-packages")
_ONE_GREY_FRAME = b"YUV4MPEG2 W16 H16 F1:1 C420jpeg\nFRAME\n" + b"\x80" * 384


@dataclass(frozen=True)
class Diagnosis:
    machine: dict[str, Any]
    profile: str | None
    engines: list[str]
    cameras: dict[str, str]
    problems: list[str]


def diagnose() -> Diagnosis:
    engines, problems = [], []
    trials: dict[str, Callable[[], object]] = {
        "preprocessing": partial(import_module, "edgecls.preprocessing.resize")
    }
    for name in (name for name, engine in ENGINES.items() if engine.installed):
        trials[name] = partial(import_module, f"edgecls.engines.{name}")
    if find_spec("av"):
        trials["PyAV"] = _read_a_video
    if find_spec("picamera2"):
        trials["Picamera2"] = partial(import_module, "picamera2")
    for name, trial in trials.items():
        try:
            trial()
            if name in ENGINES:
                engines.append(name)
        except Exception as error:  # a wheel built for another NumPy fails in many ways
            problems.append(f"{name} is installed but does not work: {error}")
    if not engines:
        problems.append(
            "No engine works. Install ai-edge-litert or, on 32-bit Trixie, python3-onnxruntime."
        )
    profile = next((p.name for p in all_profiles().values() if p.is_this_machine), None)
    return Diagnosis(describe_machine(), profile, engines, _cameras(), [*problems, *_traps()])


def _cameras() -> dict[str, str]:
    """By the name to give as a source."""
    found = {
        f"usb:{number}": f"{webcam.name} ({webcam.device})"
        for number, webcam in enumerate(find_webcams())
    }
    with suppress(Exception), native_logs_silenced():  # a broken Picamera2 is reported as a problem
        for number, about in enumerate(import_module("picamera2").Picamera2.global_camera_info()):
            if "/usb" not in about["Id"]:
                found[f"picamera:{number}"] = about["Model"]
    return found


def _read_a_video() -> None:
    from edgecls.streams.readers.video import read_file
    from edgecls.streams.sources import PHOTO

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "clip.y4m")).write_bytes(_ONE_GREY_FRAME)
        (_,) = (frame.picture for frame in read_file(str(path), PHOTO))


def _traps() -> Iterator[str]:
    import numpy

    new_numpy = int(numpy.__version__.partition(".")[0]) >= 2
    if new_numpy and "tflite-runtime" in library_versions():
        yield 'tflite-runtime needs NumPy 1. Run: pip install "numpy<2"'
    if (SYSTEM_PACKAGES / "picamera2").exists():
        if not find_spec("picamera2"):
            yield "Picamera2 is hidden. Make the virtual environment with --system-site-packages."
        elif new_numpy and any(SYSTEM_PACKAGES.glob("numpy-1.*")):
            yield 'NumPy 2 hides the NumPy 1 that Picamera2 needs. Run: pip install "numpy<2"'
    if platform.machine() == "aarch64" and sys.maxsize < 2**32:
        yield "This 32-bit system runs on a 64-bit kernel. 64-bit Raspberry Pi OS is much faster."
    if flags := read_thermals().flags:
        yield f"The board reports: {', '.join(flags)}. Check its cooling and power supply."
