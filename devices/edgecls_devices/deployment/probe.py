"""Describes a board as JSON. It runs there on the system's Python, before anything is installed."""

import json
import os
import platform
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

if __name__ == "__main__":
    home, machine = Path.home() / "deployed", platform.machine()
    if sys.maxsize < 2**32 and machine in ("aarch64", "armv8l"):  # on a 64-bit kernel
        machine = "armv7l"
    versions = {}
    for name in "numpy", "pillow":
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    facts = {
        "machine": machine,
        "python": "{}.{}".format(*sys.version_info),
        "libc": platform.libc_ver(),
        "versions": versions,
        "root": os.geteuid() == 0,
        "environments": [
            path.parent.relative_to(home).as_posix() for path in home.glob("*/envs/*/ready")
        ],
        "releases": {
            path.parents[1].name: json.loads(path.read_bytes())
            for path in home.glob("*/current/job.json")
        },
    }
    print(json.dumps(facts))
