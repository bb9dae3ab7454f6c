"""From a source's name to its frames."""

import os
import sys
from functools import partial

from edgecls.preprocessing.spec import InputSpec
from edgecls.scene import CAMERA_SIZE
from edgecls.streams.names import check_stream
from edgecls.streams.readers import mjpeg
from edgecls.streams.stream import Stream
from edgecls.system.passwords import well_formed, without_secrets

PHOTO = InputSpec(*CAMERA_SIZE[::-1], 3)


def open_stream(
    source: str | os.PathLike[str], spec: InputSpec = PHOTO, live: bool | None = None
) -> Stream:
    """A camera is asked for the smallest size that covers `spec` and keeps its whole view.

    `live` says whether frames on stdin may be skipped, which their pace decides otherwise.
    """
    name = os.fspath(source)
    kind = check_stream(name)
    if kind == "stdin":
        # Unbuffered, since Python cannot exit while a thread waits on a buffered reader.
        raw = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        return Stream(name, partial(mjpeg.read_pipe, raw, live), reconnects=False)
    if kind == "mjpeg":
        return Stream(name, partial(mjpeg.read_file, name))
    number = name.partition(":")[2] or "0"
    if kind == "picamera":
        from edgecls.streams.readers import picamera

        return Stream(name, partial(picamera.read, int(number), spec))
    if kind == "usb":
        from edgecls.streams.readers import usb, webcams

        find = partial(str, name) if name.startswith("/") else webcams.Chooser(int(number))
        return Stream(name, partial(usb.read, find, spec))
    from edgecls.streams.readers import video

    if kind == "network":
        return Stream(without_secrets(name), partial(video.read_address, well_formed(name), spec))
    return Stream(name, partial(video.read_file, name, spec))
