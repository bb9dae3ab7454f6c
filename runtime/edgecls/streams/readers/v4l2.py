"""The process that reads a USB camera for `usb`, through FFmpeg and Video4Linux."""

import json
import os
import sys
import threading

from linuxpy.video.device import FrameSizeType, PixelFormat, iter_read_frame_sizes

from edgecls.errors import StreamError
from edgecls.preprocessing.spec import InputSpec, least_size
from edgecls.streams.readers import usb, video

Size = tuple[int, int]

# FFmpeg's names, best first: JPEG is decoded at a smaller scale, and is light on the bus.
_FORMATS = {"mjpeg": PixelFormat.MJPEG, "yuyv422": PixelFormat.YUYV}
_DISCRETE = FrameSizeType.DISCRETE


def relay(device: str, spec: InputSpec) -> None:
    """It never closes the device, since that would free buffers which frames still point to."""
    try:
        with video.explained():
            container = video.open_container(device, _options(device, spec), form="v4l2")
            for frame in video.frames(container, spec, live=True):
                if isinstance(picture := frame.picture, bytes):
                    _send(usb.JPEG, picture)
                else:
                    _send(usb.RGB, picture.tobytes(), *picture.shape[:2])
        _send(usb.ERROR, b"it ended")
    except StreamError as error:
        _send(usb.ERROR, str(error).encode())
    os._exit(0)


def smallest_whole_view(sizes: list[Size], spec: InputSpec) -> Size:
    """A camera makes sizes of any other shape than its largest by cutting off the edges."""
    largest, (width, height) = max(sizes, key=lambda s: s[0] * s[1]), least_size(spec)
    whole = [(w, h) for w, h in sizes if abs(w * largest[1] / (h * largest[0]) - 1) < 0.02]
    return min(((w, h) for w, h in whole if w >= width and h >= height), default=largest)


def _options(device: str, spec: InputSpec) -> dict[str, str]:
    with open(device, "rb+", buffering=0) as file:  # noqa: PTH123
        for name, code in _FORMATS.items():
            offered = iter_read_frame_sizes(file.fileno(), code)
            if sizes := [(s.info.width, s.info.height) for s in offered if s.type == _DISCRETE]:
                width, height = smallest_whole_view(sizes, spec)
                return {"input_format": name, "video_size": f"{width}x{height}"}
    return {}


def _send(kind: bytes, content: bytes, height: int = 0, width: int = 0) -> None:
    try:
        sys.stdout.buffer.write(usb.HEADER.pack(kind, height, width, len(content)) + content)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(0)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    relay(sys.argv[1], InputSpec(**json.loads(sys.argv[2])))
