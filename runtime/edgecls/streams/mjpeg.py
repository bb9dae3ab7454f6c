"""JPEG files one after another, as `rpicam-vid --codec mjpeg` writes them."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import partial
from time import monotonic
from typing import BinaryIO

from edgecls import jpeg
from edgecls.errors import StreamError
from edgecls.pictures import MAX_BYTES
from edgecls.streams.frame import Frame

ASSUMED_FPS = 30  # the format has no clock
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_START, _END, _APP2 = 0xD8, 0xD9, 0xE2
_BETWEEN_FRAMES = re.compile(rb"[\0\s]*(\xff|--?|$)")  # padding, or a multipart boundary
_VIDEO_BRANDS = (b"ftypis", b"ftypmp", b"ftypqt")
_CHUNK = 1 << 18
_CAMERA_PAUSE = 0.005


def read_file(path: str) -> Generator[Frame, None, None]:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            yield from read_pipe(file, live=False)
    except OSError as error:
        raise StreamError(error.strerror) from error


def read_pipe(pipe: BinaryIO, live: bool | None) -> Generator[Frame, None, None]:
    """Frames that keep the reader waiting come from a camera. A recording arrives all at once."""
    waited: deque[bool] = deque(maxlen=8)
    asked = monotonic()
    for index, content in enumerate(_split(partial(pipe.read, _CHUNK))):
        waited.append(monotonic() - asked > _CAMERA_PAUSE)
        paced = sum(waited) >= 5 if live is None else live
        seconds = None if paced else index / ASSUMED_FPS
        yield Frame(partial(bytes, content), len(content), paced, seconds)
        asked = monotonic()


def _split(read: Callable[[], bytes]) -> Iterator[bytes]:
    """Anything but a run of plain JPEGs is one picture. So is a photo with others inside it."""
    buffer = bytearray()

    def more() -> bool:
        if len(buffer) > MAX_BYTES:
            raise StreamError(f"a frame is larger than the limit of {MAX_BYTES >> 20} MiB")
        buffer.extend(chunk := read())
        return bool(chunk)

    while len(buffer) < 12 and more():
        pass
    if buffer.startswith((b"\0\0\0\1", b"\x1aE\xdf\xa3", b"G@")) or buffer[4:10] in _VIDEO_BRANDS:
        raise StreamError("it is video, but not MJPEG. Give rpicam-vid --codec mjpeg")
    is_stream, first = buffer.lstrip().startswith((jpeg.START, b"--")), True
    while is_stream:
        while (start := buffer.find(jpeg.START)) < 0:
            del buffer[:-2]
            if not more():
                return
        del buffer[:start]
        if (end := _end_of_frame(buffer, more, first)) is None:
            break
        yield bytes(buffer[:end])
        del buffer[:end]
        if first and (buffer or more()) and not _BETWEEN_FRAMES.match(buffer):
            return  # a phone's photo, with a video or a signature after it
        first = False
    while more():
        pass
    yield bytes(buffer)


def _end_of_frame(buffer: bytearray, more: Callable[[], bool], first: bool) -> int | None:
    """Follow the segments, since a thumbnail inside one has an end marker of its own."""
    position = 2
    while True:
        found = _MARKER.search(buffer, position)
        kind = found and buffer[found.end() - 1]
        if found and kind in (_END, _START):  # a start means that this frame was cut short
            return found.end() if kind == _END else found.start()
        if found and len(buffer) >= found.end() + 6:
            if first and kind == _APP2 and buffer.startswith(b"MPF\0", found.end() + 2):
                return None
            position = found.end() + int.from_bytes(buffer[found.end() : found.end() + 2])
            continue
        position = found.start() if found else max(position, len(buffer) - 1)
        if not more():
            return None
