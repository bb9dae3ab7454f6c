"""Reading a JPEG's structure, which decides how little of it needs decoding.

A library's header parser takes as long as libjpeg takes to decode a small photo.
"""

import re
import struct
from typing import NamedTuple

START, END = b"\xff\xd8\xff", b"\xff\xd9"
# libjpeg only warns of these, and paints what is missing grey.
LOST_DATA = re.compile("premature end of data|bad Huffman code|bad arithmetic|instead of RST")
NO_END = "Premature end of JPEG file"

_SCAN, _APP1 = 0xDA, 0xE1
_FRAMES = {0xC0: False, 0xC1: False, 0xC9: False, 0xC2: True, 0xCA: True}  # progressive?
_NO_LENGTH = frozenset([0x00, 0x01, *range(0xD0, 0xD9), 0xFF])
_SEGMENT = struct.Struct(">BBH")  # 0xFF, the kind, and the length after the kind
_FRAME = struct.Struct(">5xHHBB")  # height, width, channels, and the first channel's id
_NEXT_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")
_READ_AHEAD = b"\xff\x00" * 8  # the decoder fetches this much past the last block


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    brightness_id: int
    progressive: bool
    exif: bytes
    first_scan: int
    working_bytes: int  # a file of several scans is held whole, at any scale


def read_header(jpeg: bytes) -> Header | None:
    """None for a file that is damaged before its first scan."""
    frame, progressive, exif, position = 0, False, b"", 2
    last = len(jpeg) - _FRAME.size
    while position <= last:
        marker, kind, length = _SEGMENT.unpack_from(jpeg, position)
        if marker != 0xFF or kind in _NO_LENGTH:  # padding, which libjpeg skips too
            if (position := jpeg.find(b"\xff", position + 1)) < 0:
                break
            continue
        if kind == _SCAN and frame:
            height, width, channels, first = _FRAME.unpack_from(jpeg, frame)
            several = progressive or jpeg[position + 4] < channels
            held = int(2 * height * width * _samples(jpeg, frame, channels)) if several else 0
            return Header(height, width, channels, first, progressive, exif, position, held)
        if kind in _FRAMES and not frame:
            frame, progressive = position, _FRAMES[kind]
        elif kind == _APP1 and not exif and jpeg.startswith(b"Exif\0\0", position + 4):
            exif = jpeg[position + 4 : position + 2 + length]
        position += 2 + length
    return None


def _samples(jpeg: bytes, frame: int, channels: int) -> float:
    """For each pixel: 3 with colour at full size, and 1.5 with the usual 4:2:0."""
    factors = [divmod(each, 16) for each in jpeg[frame + 11 : frame + 11 + 3 * channels : 3]]
    densest = max((h for h, _ in factors), default=0) * max((v for _, v in factors), default=0)
    return sum(h * v for h, v in factors) / max(densest, 1)


def unable_to_hide_a_loss(jpeg: bytes, header: Header, complaint: str) -> bytes:
    """The file without its end marker, so that a decoder which wants more data has to say so.

    Pillow passes on none of libjpeg's warnings, and needs no end marker once it has every row.
    """
    if header.working_bytes:  # only the end marker tells that no scan follows
        return jpeg
    end = len(jpeg) - 2 if jpeg.endswith(END) else jpeg.find(END, header.first_scan)
    data = jpeg[:end] if end > 0 else jpeg
    # An interrupted copy leaves zeros, which decode as flat blocks. A flat picture may end so too,
    # but then libjpeg has no `complaint` about what comes before the end marker.
    return (data.rstrip(b"\0") if end < 0 or "0xd9" in complaint else data) + _READ_AHEAD


def without_fine_detail(jpeg: bytes, header: Header) -> bytes:
    """A progressive file without its later scans of brightness detail.

    At an eighth of the size, a pixel is its block's mean, so the pixels stay the same and decoding
    takes half as long. The first such scan stays, or libjpeg would smooth the means.
    """
    detail_scans, position = [], header.first_scan
    while (segment := jpeg[position : position + 8])[:2] != END:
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
