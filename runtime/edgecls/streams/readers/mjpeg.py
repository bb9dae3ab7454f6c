"""JPEG files one after another, as `rpicam-vid --codec mjpeg` writes them."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import islice
from time import monotonic
from typing import BinaryIO

from edgecls.errors import StreamError
from edgecls.preprocessing.formats import jpeg
from edgecls.streams.frame import Frame

ASSUMED_FPS = 30  # the format has no clock
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_START, _END, _APP2 = 0xD8, 0xD9, 0xE2
_BETWEEN_FRAMES = re.compile(rb"[\0\s]*(\xff|--?|$)")  # padding, or a multipart boundary
_VIDEO_BRANDS = (b"ftypis", b"ftypmp", b"ftypqt")
_CHUNK = 1 << 18
_MOST_BYTES = 100 << 20  # it is held twice, and must fit on the smallest board
_CAMERA_PAUSE = 0.005


def read_file(path: str) -> Generator[Frame, None, None]:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            yield from _timed(_split(partial(file.read, _CHUNK), may_be_photo=False), live=False)
    except OSError as error:
        raise StreamError(error.strerror) from error


def read_pipe(pipe: BinaryIO, live: bool | None) -> Generator[Frame, None, None]:
    return _timed(_split(partial(pipe.read, _CHUNK)), live)


def read_chunks(chunks: Iterator[bytes]) -> Generator[Frame, None, None]:
    """From a camera, with anything at all between the frames."""
    return _timed(_split(lambda: next(chunks, b""), may_be_photo=False), live=True)


def _timed(pictures: Iterator[bytes], live: bool | None) -> Generator[Frame, None, None]:
    """Frames that keep the reader waiting come from a camera. A recording arrives all at once."""
    waited: deque[bool] = deque(maxlen=8)
    asked = monotonic()
    for index, content in enumerate(pictures):
        waited.append(monotonic() - asked > _CAMERA_PAUSE)
        paced = sum(waited) >= 5 if live is None else live
        seconds = None if paced else index / ASSUMED_FPS
        yield Frame(partial(bytes, content), len(content), paced, seconds)
        asked = monotonic()


def _split(read: Callable[[], bytes], may_be_photo: bool = True) -> Iterator[bytes]:
    """If it `may_be_photo`, anything but a run of JPEGs is one picture."""
    buffer = bytearray()

    def more() -> bool:
        if len(buffer) > _MOST_BYTES:
            raise StreamError(f"a frame is larger than the limit of {_MOST_BYTES >> 20} MiB")
        buffer.extend(chunk := read())
        return bool(chunk)

    def rest() -> bytes:
        while more():
            pass
        return bytes(buffer)

    def next_frame(may_be_photo: bool = False) -> bytes | None:
        while (start := buffer.find(jpeg.START)) < 0:
            del buffer[:-2]
            if not more():
                return None
        del buffer[:start]
        end = _end_of_frame(buffer, more, may_be_photo)
        frame = rest() if end is None else bytes(buffer[:end])
        del buffer[: len(frame)]
        return frame

    while len(buffer) < 12 and more():
        pass
    if buffer.startswith((b"\0\0\0\1", b"\x1aE\xdf\xa3", b"G@")) or buffer[4:10] in _VIDEO_BRANDS:
        raise StreamError("it is video, but not MJPEG. Give rpicam-vid --codec mjpeg")
    if may_be_photo and not buffer.lstrip().startswith((jpeg.START, b"--", b"Content-")):
        yield rest()
        return
    if not (first := next_frame(may_be_photo)):
        return
    yield first
    if may_be_photo and (buffer or more()) and not _BETWEEN_FRAMES.match(buffer):
        # A phone puts a video or other pictures after a photo. Some cameras put a note after
        # each frame, and only they go on with more of the same size.
        following = list(islice(iter(next_frame, None), 2))
        if [*map(_size, following)] != [_size(first)] * 2:
            return
        yield from following
    yield from iter(next_frame, None)


def _size(frame: bytes) -> tuple[int, int] | None:
    header = jpeg.read_header(frame)
    return header and (header.width, header.height)


def _end_of_frame(buffer: bytearray, more: Callable[[], bool], may_be_photo: bool) -> int | None:
    """Follow the segments, since a thumbnail inside one has an end marker of its own."""
    position = 2
    while True:
        found = _MARKER.search(buffer, position)
        kind = found and buffer[found.end() - 1]
        if found and kind in (_END, _START):  # a start means that this frame was cut short
            return found.end() if kind == _END else found.start()
        if found and len(buffer) >= found.end() + 6:
            if may_be_photo and kind == _APP2 and buffer.startswith(b"MPF\0", found.end() + 2):
                return None
            position = found.end() + int.from_bytes(buffer[found.end() : found.end() + 2])
            continue
        position = found.start() if found else max(position, len(buffer) - 1)
        if not more():
            return None
