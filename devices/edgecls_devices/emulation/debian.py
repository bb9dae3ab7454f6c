"""Unpacking Debian packages into a folder. apt is given its own state, so no root is needed."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from edgecls.errors import EdgeclsError

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def run_tool(*command: str | Path) -> str:
    if not shutil.which(command[0]):
        raise EdgeclsError(f"Preparing emulation needs {command[0]}, which is not installed.")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        last_lines = " ".join(result.stderr.strip().splitlines()[-3:])
        raise EdgeclsError(f"Preparing emulation failed in {Path(command[0]).name}: {last_lines}")
    return result.stdout


def unpack(release: str, architecture: str, packages: Sequence[str], root: Path) -> None:
    """Unpack `packages`, and all that they depend on, under `root`."""
    if not _KEYRING.exists():
        raise EdgeclsError("Emulation needs Debian's keys: sudo apt install debian-archive-keyring")
    with tempfile.TemporaryDirectory() as temporary:
        state = Path(temporary)
        for name in "lists/partial", "archives/partial", "empty":
            (state / name).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} {release} main\n")
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Update::Error-Mode": "any",
            "Debug::NoLocking": True,
            "Dir::Cache": state,
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Etc::SourceList": state / "sources",
            "Dir::Etc::SourceParts": state / "empty",
            "Dir::Etc::PreferencesParts": state / "empty",
        }
        # The system's hooks would clean the system's cache after an update.
        (state / "config").write_text(
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        )
        apt = ["apt-get", "-qq", f"-c={state / 'config'}"]
        apt += [f"-o={name}={value}" for name, value in settings.items()]
        run_tool(*apt, "update")
        run_tool(*apt, "install", "--download-only", "--no-install-recommends", *packages)
        for package in sorted(state.glob("archives/*.deb")):
            run_tool("dpkg-deb", "--extract", package, root)


def _mirror() -> str:
    if chosen := os.environ.get("EDGECLS_DEBIAN_MIRROR"):
        return chosen
    listing = run_tool("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    for address in listing.split():
        if address.rstrip("/").endswith("/debian"):
            return address
    raise EdgeclsError(
        "This machine's apt uses no Debian mirror. Set EDGECLS_DEBIAN_MIRROR to the address of one."
    )
