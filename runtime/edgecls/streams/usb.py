"""USB cameras, through Video4Linux."""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from edgecls.errors import StreamError
from edgecls.manifest import InputSpec
from edgecls.streams import video
from edgecls.streams.frame import least_size

Size = tuple[int, int]

# FFmpeg's names, best first: JPEG is decoded at a smaller scale, and is light on the bus.
_FORMATS = {"mjpeg": b"MJPG", "yuyv422": b"YUYV"}
# `struct v4l2_frmsizeenum`: index, format, kind, then for a discrete kind the width and height.
_FRAME_SIZE = struct.Struct("=I4sIII24x")
_ENUM_FRAMESIZES, _DISCRETE = 0xC02C564A, 1


def read(device: str, spec: InputSpec) -> video.Frames:
    if sys.platform != "linux":
        raise StreamError("USB cameras need Linux. Record a video, and give that file")
    try:
        offered = {name: list(_sizes(device, code)) for name, code in _FORMATS.items()}
    except OSError as error:
        raise StreamError(f"{error.strerror}. `edgecls doctor` lists the cameras") from error
    options = {}
    if name := next((name for name, sizes in offered.items() if sizes), None):
        width, height = smallest_whole_view(offered[name], spec)
        options = {"input_format": name, "video_size": f"{width}x{height}"}
    yield from video.read(device, options, live=True, form="v4l2")


def smallest_whole_view(sizes: list[Size], spec: InputSpec) -> Size:
    """A camera makes sizes of any other shape than its largest by cutting off the edges."""
    largest, (width, height) = max(sizes, key=lambda s: s[0] * s[1]), least_size(spec)
    whole = [(w, h) for w, h in sizes if abs(w * largest[1] / (h * largest[0]) - 1) < 0.02]
    return min(((w, h) for w, h in whole if w >= width and h >= height), default=largest)


def _sizes(device: str, code: bytes) -> Iterator[Size]:
    import fcntl

    descriptor = os.open(device, os.O_RDWR | os.O_NONBLOCK)
    try:
        with suppress(OSError):  # which is how the driver ends the list
            for index in count():
                question = _FRAME_SIZE.pack(index, code, 0, 0, 0)
                answer = _FRAME_SIZE.unpack(fcntl.ioctl(descriptor, _ENUM_FRAMESIZES, question))
                if answer[2] == _DISCRETE:
                    yield answer[3], answer[4]
    finally:
        os.close(descriptor)
