"""The wheels that the runtime needs on another machine, as pip here must be asked for them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

FROM_APT = ("numpy", "pillow")  # Picamera2 is built against the system's own


@dataclass(frozen=True)
class Platform:
    machine: str
    python: str
    glibc_minor: int

    @property
    def is_32_bit_arm(self) -> bool:
        return self.machine == "armv7l"

    def requirements(self, extras: Sequence[str] = ("",)) -> list[str]:
        """Those of the plain install, or of `extras`: where it can be, each as installed here."""
        from packaging.requirements import Requirement

        there = {"platform_machine": self.machine, "python_version": self.python}
        there["sys_platform"] = "linux"
        wanted = []
        for each in map(Requirement, metadata.requires("edgecls") or ()):
            if each.name not in FROM_APT and any(
                each.marker.evaluate(there | {"extra": extra}) if each.marker else not extra
                for extra in extras
                if bool(extra) == ("extra" in str(each.marker))
            ):
                versions = str(each.specifier)
                with suppress(metadata.PackageNotFoundError):
                    versions = f"=={metadata.version(each.name)}"
                wanted.append(each.name + versions)
        return wanted

    def pip_options(self) -> list[str]:
        tags = ["manylinux2014", *(f"manylinux_2_{n}" for n in range(17, self.glibc_minor + 1))]
        platforms = (f"--platform={tag}_{self.machine}" for tag in tags)
        return ["--only-binary=:all:", f"--python-version={self.python}", *platforms]
