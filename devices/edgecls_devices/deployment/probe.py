"""Describes a board as JSON. It runs there on the system's Python, before anything is installed."""

import json
import os
import platform
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path


def release(job_file: Path) -> dict[str, object]:
    """Its job, and its labels. Our own model files hold theirs, whichever release deployed them."""
    job = json.loads(job_file.read_bytes())
    with suppress(OSError, ValueError, KeyError):
        text = job_file.with_name("model").read_text("latin-1")
        record, _ = json.JSONDecoder().raw_decode(text, text.index('{"edgecls_sha256"'))
        job["labels"] = record["manifest"]["labels"]
    return job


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
            path.parents[1].name: release(path) for path in home.glob("*/current/job.json")
        },
    }
    print(json.dumps(facts))
