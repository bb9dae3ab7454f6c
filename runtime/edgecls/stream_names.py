"""Telling the name of a camera, stream or video from that of a picture."""

import os
import re

from edgecls.errors import OptionError, require_extra

VIDEO_SUFFIXES = "3gp|avi|flv|h26[45]|m4v|mjpe?g|mkv|mov|mp4|mpe?g|m?ts|webm|wmv"

# Tried in order. Each has a reader in `streams.sources`.
KINDS = {
    "stdin": r"-",
    "picamera": r"picamera2?(:\d+)?",
    "usb": r"usb(:\d+)?|/dev/(video\d+|v4l/.+)",
    "network": r"\w+://.+",
    "mjpeg": r".+\.mjpe?g",
    "video": rf".+\.({VIDEO_SUFFIXES})",
}
NEED_FFMPEG = ("usb", "network", "video")


def stream_kind(name: str) -> str | None:
    """A folder is no stream, even if it is called `usb`."""
    kind = next((k for k, pattern in KINDS.items() if re.fullmatch(pattern, name, re.I)), None)
    return None if kind and os.path.isdir(name) else kind  # noqa: PTH112


def check_stream(name: str) -> str:
    """Its kind, if it has one and what that needs is installed."""
    kind = stream_kind(name)
    if kind is None or (kind == "network" and not re.match("(rtsp|http)s?:", name, re.I)):
        raise OptionError(
            f"{without_secrets(name)} is not a source. Give picamera, usb, /dev/video0, an "
            "rtsp:// or http:// address, a video file, or - for MJPEG on stdin."
        )
    if kind in NEED_FFMPEG:
        require_extra("camera", f"Reading {without_secrets(name)}", "av")
    return kind


def without_secrets(name: str) -> str:
    """An address's scheme and host. Any other part may be a password, and would end up in logs."""
    scheme, separator, rest = name.partition("://")
    if not separator:
        return name
    authority, *path = re.split("[/?#]", rest, maxsplit=1)
    host = authority.rpartition("@")[2]
    # With an @ further on, what looks like a host and port may be a user and half a password.
    doubtful = "@" in "".join(path) and "@" not in authority
    return f"{scheme}://{host.partition(':')[0] if doubtful else host}"
