"""Which of the system's video devices are USB cameras."""

import re
from pathlib import Path
from typing import NamedTuple

from edgecls.errors import StreamError

DEVICES, DESCRIPTIONS = Path("/dev"), Path("/sys/class/video4linux")


class Webcam(NamedTuple):
    port: str
    device: Path
    name: str


def find_webcams() -> list[Webcam]:
    """In the order of their USB ports, which unlike their numbers is the same after every boot.

    A Pi's codecs and ribbon cameras are video devices too, and a webcam has a second for metadata.
    """
    found = []
    for device in DEVICES.glob("video[0-9]*"):
        about = DESCRIPTIONS / device.name
        if not about.exists():  # a container may be given a device without its description
            found.append(Webcam(device.name, device, "a camera"))
        elif (about / "device/subsystem").resolve().name == "usb" and _text(about, "index") == "0":
            found.append(Webcam((about / "device").resolve().name, device, _text(about, "name")))
    return sorted(found, key=lambda each: [*map(int, re.findall(r"\d+", each.port))])


class Chooser:
    """Finds webcam `number` again after it was unplugged, and never takes another in its place."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._others: set[str] | None = None

    def __call__(self) -> str:
        found = find_webcams()
        if self._others is None and self._number < len(found):
            self._others = {each.port for each in found} - {found[self._number].port}
        for webcam in found:
            if self._others is not None and webcam.port not in self._others:
                return str(webcam.device)
        raise StreamError("no such USB camera is plugged in. `edgecls doctor` lists the cameras")


def _text(folder: Path, name: str) -> str:
    try:
        return (folder / name).read_text(errors="replace").strip()
    except OSError:  # it was unplugged just now
        return ""
