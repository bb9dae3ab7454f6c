"""The four Raspberry Pi OS systems, with the packages that the README's install gives each."""

import sys
from dataclasses import dataclass
from pathlib import Path

from edgecls_devices.emulation.debian import run_tool, unpack
from edgecls_devices.wheels import Platform


@dataclass(frozen=True)
class System:
    release: str
    architecture: str
    python: str
    glibc_minor: int
    numpy: str
    more_packages: tuple[str, ...] = ()

    @property
    def platform(self) -> Platform:
        machine = {"arm64": "aarch64", "armhf": "armv7l"}[self.architecture]
        return Platform(machine, self.python, self.glibc_minor)

    def install(self, folder: Path) -> None:
        """Put Debian's packages in `folder/root`, and the wheels in `folder/wheels`."""
        packages = ["python3", "python3-numpy", "python3-pil", *self.more_packages]
        unpack(self.release, self.architecture, packages, folder / "root")
        # The links that each package's install script would have made.
        (libraries,) = {path.parents[1] for path in folder.glob("root/usr/lib/*/blas/libblas.so.3")}
        for name in "blas", "lapack":
            (libraries / f"lib{name}.so.3").symlink_to(f"{name}/lib{name}.so.3")
        if not (folder / "root/lib").exists():
            (folder / "root/lib").symlink_to("usr/lib")

        pip = sys.executable, "-m", "pip", "install", "--no-compile", "--target", folder / "wheels"
        for arguments in self.platform.pip_calls((), self.numpy):
            run_tool(*pip, *arguments)


SYSTEMS = {
    "bookworm-arm64": System("bookworm", "arm64", "3.11", 36, "1.24.2"),
    "trixie-arm64": System("trixie", "arm64", "3.13", 41, "2.2.4"),
    "bookworm-armhf": System("bookworm", "armhf", "3.11", 36, "1.24.2"),
    "trixie-armhf": System("trixie", "armhf", "3.13", 41, "2.2.4", ("python3-onnxruntime",)),
}
