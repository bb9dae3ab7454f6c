"""What kind of computer this is, and what state it is in."""

import platform
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from edgecls.system.parallel import core_count

SYSFS = Path("/sys")
_LIBRARIES = (
    *("edgecls", "numpy", "pillow", "simplejpeg", "pic-scale"),
    *("ai-edge-litert", "tflite-runtime", "onnxruntime"),
)
# The bits of `vcgencmd get_throttled`. Each is repeated 16 places up, for "since boot".
_THROTTLE_BITS = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")


@dataclass(frozen=True)
class Thermals:
    celsius: float | None
    throttle_bits: int

    @property
    def flags(self) -> list[str]:
        """What has slowed the board since it started."""
        return _named(self.throttle_bits | self.throttle_bits >> 16)

    def flags_since(self, earlier: "Thermals") -> list[str]:
        newly_latched = (self.throttle_bits & ~earlier.throttle_bits) >> 16
        return _named(self.throttle_bits | earlier.throttle_bits | newly_latched)


def _named(bits: int) -> list[str]:
    return [name for bit, name in enumerate(_THROTTLE_BITS) if bits >> bit & 1]


@cache
def cpu_info() -> dict[str, str]:
    """The fields of `/proc/cpuinfo`, or none where there is no such file."""
    return dict(re.findall(r"^(.+?)\s*: (.*)$", _text(Path("/proc/cpuinfo")) or "", re.MULTILINE))


def cpu_name() -> str:
    info = cpu_info()  # a Pi names its board under "Model"
    name = info.get("Model") or info.get("model name") or info.get("CPU part")
    return f"{name or platform.processor()} ({platform.machine()})"


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": cpu_name(),
        "core": cpu_info().get("CPU part"),
        "cores": core_count(),
        "bits": 64 if sys.maxsize > 2**32 else 32,
        "governor": _text(SYSFS / "devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
        "versions": library_versions(),
    }


def library_versions() -> dict[str, str]:
    from importlib import metadata

    versions = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def read_thermals() -> Thermals:
    import subprocess

    bits = 0
    with suppress(OSError, ValueError, subprocess.SubprocessError):  # only a Pi has this tool
        answer = subprocess.run(["vcgencmd", "get_throttled"], capture_output=True, timeout=5)
        bits = int(answer.stdout.partition(b"=")[2], 16)
    millidegrees = _text(SYSFS / "class/thermal/thermal_zone0/temp")
    return Thermals(int(millidegrees) / 1000 if millidegrees else None, bits)


def _text(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except OSError:
        return None
