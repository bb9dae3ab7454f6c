"""What this machine has, and what is wrong with its install."""

import platform
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from edgecls.engines import ENGINES
from edgecls.machine import describe_machine, library_versions, read_thermals
from edgecls_devices.profile import all_profiles

SYSTEM_PACKAGES = Path("/usr/lib/python3/dist-packages")
VIDEO_DEVICES = Path("/sys/class/video4linux")
# A Pi lists its codecs and image processors as video devices too.
_NOT_CAMERAS = ("bcm2835-codec", "bcm2835-isp", "pispbe", "rpivid", "rpi-hevc")


@dataclass(frozen=True)
class Diagnosis:
    machine: dict[str, Any]
    profile: str | None
    engines: list[str]
    cameras: dict[str, str]
    problems: list[str]


def diagnose() -> Diagnosis:
    engines, problems = [], []
    modules = {name: f"edgecls.engines.{name}" for name, e in ENGINES.items() if e.installed}
    for name, module in {"preprocessing": "edgecls.preprocessing", **modules}.items():
        try:
            import_module(module)
            engines += [name] * (name in ENGINES)
        except Exception as error:  # a wheel built for another NumPy fails in many ways
            problems.append(f"{name} is installed but does not load: {error}")
    if not engines:
        problems.append(
            "No engine works. Install ai-edge-litert or, on 32-bit Trixie, python3-onnxruntime."
        )
    profile = next((p.name for p in all_profiles().values() if p.is_this_machine), None)
    return Diagnosis(describe_machine(), profile, engines, _cameras(), [*problems, *_traps()])


def _cameras() -> dict[str, str]:
    names = {f"/dev/{p.parent.name}": p.read_text().strip() for p in VIDEO_DEVICES.glob("*/name")}
    return {path: name for path, name in sorted(names.items()) if not name.startswith(_NOT_CAMERAS)}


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
