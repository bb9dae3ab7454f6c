"""What a board's virtual environment is made of: our own runtime, and its dependencies."""

import base64
import hashlib
import io
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import edgecls
import edgecls_devices
from edgecls.errors import EdgeclsError
from edgecls.system.files import cache_folder, write_file
from edgecls.system.terminal import say
from edgecls.system.zips import ZIP_DAMAGE
from edgecls_devices.wheels import FROM_APT, Platform

_INSTALLER = "installer>=1,<2"
_KEPT_SECONDS = 7 * 86_400
_OLDEST = {"python": (3, 11), "numpy": (1, 24), "pillow": (9, 4)}


@dataclass(frozen=True)
class Environment:
    platform: Platform
    system_versions: dict[str, str]  # of the board's own NumPy and Pillow, where they will do
    extras: Sequence[str]

    @classmethod
    def of(cls, board: dict[str, Any], extras: Sequence[str]) -> "Environment":
        (libc, version), python = board["libc"], board["python"]
        if libc != "glibc" or _numbers(python) < _OLDEST["python"] or board["machine"] == "armv6l":
            raise EdgeclsError(
                f"The board has Python {python} on {board['machine']}. It needs Raspberry Pi OS "
                "Bookworm or later, or another Linux with glibc and Python 3.11, on Armv7 or later."
            )
        platform = Platform(board["machine"], python, _numbers(version)[1])
        usable = {n: v for n, v in board["versions"].items() if _numbers(v) >= _OLDEST[n]}
        if platform.is_32_bit_arm and len(usable) < len(FROM_APT):
            raise EdgeclsError(
                "On this 32-bit board, run: sudo apt install python3-numpy python3-pil"
            )
        return cls(platform, usable, extras)

    @cached_property
    def name(self) -> str:
        """The same for the same contents, so that a board installs each only once."""
        about = self, self.platform.requirements(self.extras)
        return hashlib.sha256(repr(about).encode() + _own_wheel()).hexdigest()[:16]

    def wheels(self) -> dict[str, bytes]:
        """By file name. `installer/` unpacks the rest, in half the time that pip would take."""
        platform, pinned = self.platform, self.system_versions
        calls = platform.pip_calls(self.extras, pinned.get("numpy"))
        wheels = {f"edgecls-{edgecls.__version__}-py3-none-any.whl": _own_wheel()}
        for arguments in calls:
            found = _downloaded(platform.machine, arguments).items()
            wheels |= {n: data for n, data in found if n.lower().partition("-")[0] not in pinned}
        installer = _downloaded(platform.machine, [*platform.pip_options(), _INSTALLER])
        return wheels | {f"installer/{name}": data for name, data in installer.items()}


def _downloaded(machine: str, arguments: list[str]) -> dict[str, bytes]:
    """They are kept for a week, so that a fleet of boards needs one download."""
    home = cache_folder() / "wheels"
    kept = home / f"{hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]}.zip"
    with suppress(*ZIP_DAMAGE):
        for path in home.glob("*.zip"):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
        with zipfile.ZipFile(kept) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    say(f"Downloading {'the installer' if _INSTALLER in arguments else 'wheels'} for {machine}")
    with tempfile.TemporaryDirectory() as folder:
        _download(Path(folder), *arguments)
        wheels = {path.name: path.read_bytes() for path in Path(folder).glob("*.whl")}
    with suppress(OSError):  # a home that cannot be written only loses this shortcut
        home.mkdir(parents=True, exist_ok=True)
        write_file(kept, zipped(wheels), durable=False)
    return wheels


def _download(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "download", "--dest", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise EdgeclsError(f"Downloading the board's wheels failed. {last_line}")


def _own_wheel() -> bytes:
    """The very code that is running here. Its name on an index would be somebody else's."""
    files = {}
    for package in edgecls, edgecls_devices:
        home = Path(str(package.__file__)).parent
        for path in sorted(home.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[path.relative_to(home.parent).as_posix()] = path.read_bytes()
    about = f"edgecls-{edgecls.__version__}.dist-info"
    for name, text in {
        "METADATA": f"Metadata-Version: 2.1\nName: edgecls\nVersion: {edgecls.__version__}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nedgecls = edgecls.__main__:run\n",
    }.items():
        files[f"{about}/{name}"] = text.encode()
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{about}/RECORD"] = f"{record}{about}/RECORD,,\n".encode()
    return zipped(files)


def zipped(files: dict[str, bytes]) -> bytes:
    """The same bytes for the same files."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))
