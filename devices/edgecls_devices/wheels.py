"""The wheels that the runtime needs on another machine, as pip here must be asked for them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

FROM_APT = ("numpy", "pillow")  # Picamera2 is built against the system's own
_NEED_NUMPY = ("pic-scale", "tflite-runtime")  # which has no 32-bit wheel for pip to resolve


@dataclass(frozen=True)
class Platform:
    machine: str
    python: str
    glibc_minor: int

    @property
    def is_32_bit_arm(self) -> bool:
        return self.machine == "armv7l"

    def requirements(self, extras: Sequence[str] = ()) -> list[str]:
        """Those of the plain install and `extras`: each no newer than here.

        A board's older Python may have no wheel of the very same version.
        """
        from packaging.requirements import Requirement
        from packaging.specifiers import SpecifierSet

        there = {"platform_machine": self.machine, "python_version": self.python}
        there["sys_platform"] = "linux"
        allowed: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
        for each in map(Requirement, metadata.requires("edgecls") or ()):
            if each.name not in FROM_APT and (
                not each.marker
                or any(each.marker.evaluate(there | {"extra": extra}) for extra in ("", *extras))
            ):
                allowed[each.name] &= each.specifier
        for name, versions in allowed.items():
            with suppress(metadata.PackageNotFoundError):
                if (here := metadata.version(name)) in versions:
                    allowed[name] &= f"<={here}"
        return [f"{name}{versions}" for name, versions in allowed.items()]

    def pip_calls(self, extras: Sequence[str], numpy: str | None) -> list[list[str]]:
        """The arguments for each call of pip. `numpy` is the board's own version, if it has one."""
        # pip reads the markers of dependencies by this Python's version, not by the board's.
        wanted = [*self.requirements(extras), "typing-extensions"]
        if not self.is_32_bit_arm:
            return [
                [*self.pip_options(), f"numpy=={numpy}" if numpy else "numpy", "pillow", *wanted]
            ]
        alone = [each for each in wanted if each.startswith(_NEED_NUMPY)]
        others = [each for each in wanted if each not in alone]
        return [[*self.pip_options(), "--no-deps", *alone], [*self.pip_options(), *others]]

    def pip_options(self) -> list[str]:
        tags = ["manylinux2014", *(f"manylinux_2_{n}" for n in range(17, self.glibc_minor + 1))]
        platforms = (f"--platform={tag}_{self.machine}" for tag in tags)
        return ["--only-binary=:all:", f"--python-version={self.python}", *platforms]
