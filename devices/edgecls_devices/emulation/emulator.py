"""Preparing an emulated board in the cache, and starting Python on it."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import edgecls
import edgecls_devices
from edgecls.errors import EdgeclsError, look_up, require_extra
from edgecls.system.files import cache_folder
from edgecls.system.terminal import say
from edgecls_devices.emulation.debian import run_tool, unpack
from edgecls_devices.emulation.systems import SYSTEMS, System
from edgecls_devices.profile import Profile, cores, user_folder

_QEMU_RELEASE = "bookworm"  # QEMU 7.2, whose plugin interface counter.c is written for
_PACKAGES = [Path(str(package.__file__)).parent for package in (edgecls, edgecls_devices)]


@dataclass(frozen=True)
class Emulator:
    profile: Profile
    system: System
    qemu: Path
    board: Path

    def python(self, *arguments: str, plugin: Path | None = None) -> list[str]:
        """The command that runs the board's Python. It cannot start other programs itself."""
        # QEMU runs on its own release's loader and libraries, so the host's do not matter.
        (loader,) = self.qemu.glob("lib/*-linux-gnu/ld-linux*")
        libraries = [loader.parent, self.qemu / "usr/lib" / loader.parent.name]
        qemu = "qemu-aarch64" if self.system.architecture == "arm64" else "qemu-arm"
        return [
            *(str(loader), "--library-path", os.pathsep.join(map(str, libraries))),
            *(str(self.qemu / "usr/bin" / qemu), "-L", str(self.board), "-cpu", self.profile.core),
            *(["-plugin", str(plugin).replace(",", ",,")] if plugin else []),
            *(str(self.board / f"usr/bin/python{self.system.python}"), "-P", "-s", *arguments),
        ]

    @property
    def environment(self) -> dict[str, str]:
        """Small and fixed, so that instruction counts repeat."""
        folders = ["product", "usr/lib/python3/dist-packages", "wheels"]  # apt's NumPy comes first
        return {
            "PYTHONPATH": os.pathsep.join(str(self.board / folder) for folder in folders),
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "EDGECLS_CACHE": str(cache_folder()),
            "EDGECLS_DEVICES": str(user_folder()),
        }

    def counter_plugin(self) -> Path:
        source = Path(__file__).with_name("counter.c")

        def build(folder: Path) -> None:
            run_tool("cc", "-O2", "-shared", "-fPIC", source, "-o", folder / "counter.so")

        return _cached("counter", source.read_text(), build) / "counter.so"


def prepare(profile: Profile) -> Emulator:
    """Download and unpack whatever the cache lacks for this board."""
    if sys.platform != "linux":
        raise EdgeclsError("Emulation needs Linux. Use WSL, a container, or the board itself.")
    if profile.memory:
        raise EdgeclsError(
            f"{profile.name} is a microcontroller, which is not emulated. Give it to `edgecls "
            "train --device`, and then run `edgecls export --format micro`."
        )
    if not profile.system:
        raise EdgeclsError(f"{profile.name} cannot be emulated: its profile names no system.")
    require_extra("emulate", "Emulation", "packaging", "pip")
    system = look_up(SYSTEMS, profile.system, "system")
    host = run_tool("dpkg", "--print-architecture").strip()
    qemu = _cached("qemu", host, partial(unpack, _QEMU_RELEASE, host, ["qemu-user"]), announce=True)
    installed = _cached(
        profile.system, (system, system.platform.requirements()), system.install, True
    )
    describe = partial(_make_board, profile, system, installed)
    board = _cached(f"board-{profile.name}", (profile, installed, _PACKAGES), describe)
    return Emulator(profile, system, qemu, board)


def _make_board(profile: Profile, system: System, installed: Path, folder: Path) -> None:
    for target in (
        *(installed / "root" / name for name in ("etc", "lib", "usr")),
        installed / "wheels",
    ):
        (folder / target.name).symlink_to(target)
    (folder / "product").mkdir()
    for package in _PACKAGES:
        (folder / "product" / package.name).symlink_to(package)
    # The engines choose their kernels from this file, and crash on the host's.
    core = cores()[profile.core]
    fields = {
        "Features": core.features,
        "CPU implementer": "0x41",
        "CPU architecture": 8 if system.architecture == "arm64" else 7,
        "CPU variant": "0x0",
        "CPU part": core.part,
        "CPU revision": 3,
    }
    block = "".join(f"{name}\t: {value}\n" for name, value in fields.items())
    blocks = [f"processor\t: {number}\n{block}\n" for number in range(os.cpu_count() or 1)]
    (folder / "proc").mkdir()
    (folder / "proc/cpuinfo").write_text(f"{''.join(blocks)}Model\t: {profile.model} (emulated)\n")


def _cached(name: str, key: object, build: Callable[[Path], None], announce: bool = False) -> Path:
    """The folder that `build` fills. It appears whole or not at all."""
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:10]
    folder = (cache_folder() / "emulation").resolve() / f"{name}-{digest}"
    if not folder.exists():
        if announce:
            say(f"Downloading {name} to {folder}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as temporary:
            staging = Path(temporary, name)
            staging.mkdir()
            build(staging)
            if not folder.exists():  # another process may have finished first
                staging.rename(folder)
    return folder
