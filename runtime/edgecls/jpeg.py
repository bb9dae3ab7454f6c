"""Reading a JPEG's structure, which decides how little of it needs decoding.

A library's header parser takes as long as libjpeg takes to decode a small photo.
"""

import re
import struct
from typing import NamedTuple

START = b"\xff\xd8\xff"

_BASELINE, _PROGRESSIVE, _END, _SCAN, _APP1 = 0xC0, 0xC2, 0xD9, 0xDA, 0xE1
_SEGMENT = struct.Struct(">BBH")  # 0xFF, the kind, and the length after the kind
_FRAME = struct.Struct(">5xHHBB")  # height, width, channels, and the first channel's id
_NEXT_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    brightness_id: int
    progressive: bool
    exif: bytes
    first_scan: int


def read_header(jpeg: bytes) -> Header | None:
    """None for a file that is damaged or unusual in any way."""
    frame, progressive, exif, position = None, False, b"", 2
    while position + _FRAME.size <= len(jpeg):
        marker, kind, length = _SEGMENT.unpack_from(jpeg, position)
        if marker != 0xFF or kind == 0xFF:
            break
        if kind == _SCAN:
            return Header._make((*frame, progressive, exif, position)) if frame else None
        if _BASELINE <= kind <= _PROGRESSIVE:
            frame, progressive = _FRAME.unpack_from(jpeg, position), kind == _PROGRESSIVE
        elif kind == _APP1 and not exif and jpeg.startswith(b"Exif\0\0", position + 4):
            exif = jpeg[position + 4 : position + 2 + length]
        position += 2 + length
    return None


def without_fine_detail(jpeg: bytes, header: Header) -> bytes:
    """A progressive file without its later scans of brightness detail.

    At an eighth of the size, a pixel is its block's mean, so the pixels stay the same and decoding
    takes half as long. The first such scan stays, or libjpeg would smooth the means.
    """
    detail_scans, position = [], header.first_scan
    while (segment := jpeg[position : position + 8])[:2] != bytes([0xFF, _END]):
        end = position + 2 + int.from_bytes(segment[2:4])
        if len(segment) < 8 or segment[0] != 0xFF or not (after := _NEXT_MARKER.search(jpeg, end)):
            return jpeg  # damaged: the decoder will say how
        channels, channel, _, first_coefficient = segment[4:]
        if (segment[1], channels, channel) == (
            _SCAN,
            1,
            header.brightness_id,
        ) and first_coefficient:
            detail_scans.append((position, after.start()))
        position = after.start()
    edges = [0, *(edge for scan in detail_scans[1:] for edge in scan), len(jpeg)]
    return b"".join(jpeg[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
