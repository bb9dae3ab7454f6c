"""Telling the name of a camera, stream or video from that of a picture."""

import os
import re
import sys

from edgecls.errors import OptionError, require_extra
from edgecls.system.files import VIDEO_SUFFIXES
from edgecls.system.passwords import ADDRESS, well_formed, without_secrets

# Tried in order. Each has a reader in `streams.sources`.
KINDS = {
    "stdin": r"-",
    "picamera": r"picamera2?(:\d+)?",
    "usb": r"usb(:\d+)?|/dev/(video\d+|v4l/.+)",
    "network": ADDRESS,
    "mjpeg": r".+\.mjpe?g",
    "video": rf".+\.({VIDEO_SUFFIXES})",
}
NEED_FFMPEG = ("usb", "network", "video")


def stream_kind(name: str) -> str | None:
    """A folder is no stream, even if it is called `usb`, and a file is no address."""
    kinds = (kind for kind, pattern in KINDS.items() if re.fullmatch(pattern, name, re.I | re.S))
    kind = next((k for k in kinds if k != "network" or not os.path.exists(name)), None)  # noqa: PTH110
    return None if kind and os.path.isdir(name) else kind  # noqa: PTH112


def check_stream(name: str) -> str:
    """Its kind, if it has one and what that needs is installed."""
    kind = stream_kind(name)
    if kind is None:
        raise OptionError(
            f"{without_secrets(name)} is not a source. Give picamera, usb, /dev/video0, an "
            "rtsp:// or http:// address, a video file, or - for MJPEG on stdin."
        )
    if kind == "network":
        check_address(name)
    if kind in NEED_FFMPEG:
        require_extra("camera", f"Reading {without_secrets(name)}", "av")
    if kind == "usb" and sys.platform == "linux":
        require_extra("camera", "Reading a USB camera", "linuxpy")
    return kind


def check_address(address: str) -> None:
    if not re.match("(rtsp|http)s?://", address, re.IGNORECASE):
        raise OptionError(
            f"{without_secrets(address)} is not a camera's address, which starts with rtsp://, "
            "rtsps://, http:// or https://."
        )
    well_formed(address)
