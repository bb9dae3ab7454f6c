"""What kind of computer this is."""

import platform
import re
from functools import cache
from pathlib import Path
from typing import Any

from edgecls.parallel import core_count


@cache
def cpu_info() -> dict[str, str]:
    """The fields of `/proc/cpuinfo`, or none where there is no such file."""
    path = Path("/proc/cpuinfo")
    text = path.read_text() if path.exists() else ""
    return dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))


def cpu_name() -> str:
    info = cpu_info()  # a Pi names its board under "Model"
    name = info.get("Model") or info.get("model name") or info.get("CPU part")
    return f"{name or platform.processor()} ({platform.machine()})"


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": cpu_name(),
        "cores": core_count(),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
    }
