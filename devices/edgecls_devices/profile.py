"""Board profiles: the TOML files in `profiles/`, and the user's own."""

import math
import os
import platform
import sys
import tomllib
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

from platformdirs import user_config_path

from edgecls.errors import OptionError, look_up
from edgecls.system.machine import cpu_info
from edgecls.system.records import RecordError, build

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Core:
    """A kind of processor: a table of `cores.toml`."""

    name: str
    part: str  # as /proc/cpuinfo gives it
    features: str
    costs: dict[str, float]


@dataclass(frozen=True)
class Memory:
    """What a model takes on a microcontroller, or may take."""

    ram_kb: float  # TFLite Micro's arena
    flash_kb: float

    def holds(self, needed: "Memory") -> bool:
        return needed.ram_kb <= self.ram_kb and needed.flash_kb <= self.flash_kb

    def __str__(self) -> str:
        return f"{self.ram_kb:,.0f} kB of RAM and {self.flash_kb:,.0f} kB of flash"


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    model: str  # how "Model" starts in the board's /proc/cpuinfo
    core: str
    system: str  # a Debian release and architecture, or "" if it cannot be emulated
    costs_per_ms: float
    basis: str
    # Only a microcontroller has these: what is left for a model.
    ram_kb: float | None = None
    flash_kb: float | None = None

    @property
    def memory(self) -> Memory | None:
        return Memory(self.ram_kb, self.flash_kb) if self.ram_kb and self.flash_kb else None

    @property
    def is_this_machine(self) -> bool:
        if self.core == "x86":
            return platform.machine().lower() in ("x86_64", "amd64")
        same_width = (sys.maxsize < 2**32) == self.system.endswith("armhf")
        return (
            same_width and bool(self.model) and cpu_info().get("Model", "").startswith(self.model)
        )


@cache
def cores() -> dict[str, Core]:
    tables = tomllib.loads((_HERE / "cores.toml").read_text("utf-8"))
    return {name: build(Core, table, name=name) for name, table in tables.items()}


def user_folder() -> Path:
    return Path(os.environ.get("EDGECLS_DEVICES") or user_config_path("edgecls", False) / "devices")


def all_profiles() -> dict[str, Profile]:
    """A user's profile replaces a built-in one of the same name."""
    folders = (_HERE / "profiles", user_folder())
    files = [path for folder in folders for path in folder.glob("[!.]*.toml")]
    return {path.stem: _read(path) for path in sorted(files, key=lambda path: path.stem)}


def find_profile(device: str) -> Profile:
    """The profile with this name, or in this `.toml` file."""
    if device.endswith(".toml"):
        return _read(Path(device))
    return look_up(all_profiles(), device, "device")


def _read(path: Path) -> Profile:
    try:
        keys = tomllib.loads(path.read_text("utf-8-sig"))
        profile = build(Profile, {"ram_kb": None, "flash_kb": None} | keys, name=path.stem)
    except RecordError as error:
        names = ", ".join(field.name for field in fields(Profile)[1:])
        raise OptionError(f"The profile {path} {error}. A profile has: {names}.") from error
    except (OSError, ValueError) as error:
        raise OptionError(f"Cannot read the profile {path}: {error}") from error
    look_up(cores(), profile.core, f"core (in {path})")
    if not profile.costs_per_ms > 0:
        raise OptionError(f"In the profile {path}, costs_per_ms must be above 0.")
    limits = [each for each in (profile.ram_kb, profile.flash_kb) if each is not None]
    if limits and not (len(limits) == 2 and all(0 < each < math.inf for each in limits)):
        raise OptionError(f"In the profile {path}, give both ram_kb and flash_kb, above 0.")
    return profile
