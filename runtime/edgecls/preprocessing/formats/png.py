"""Plain PNG files through the `png` extra, which gives Pillow's pixels three times as fast."""

import struct
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

_OPENING = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_HEADER = struct.Struct(">16xIIBB")  # width, height, bits, and the kind of colour
_MODES = {(8, 0): "mono", (8, 2): "rgb"}
_MOST_PIXELS = 13_000_000  # past this, Pillow and strips take less memory
BYTES_A_PIXEL = 7  # with the resizer's copy


class Header(NamedTuple):
    width: int
    height: int
    mode: str


def plain_header(content: bytes) -> Header | None:
    """None for any other file, for one with transparency or a turn, and without the extra."""
    if not content.startswith(_OPENING) or len(content) < _HEADER.size or not _decoder():
        return None
    width, height, *kind = _HEADER.unpack_from(content)
    mode = _MODES.get((kind[0], kind[1]))
    if not mode or width * height > _MOST_PIXELS or b"tRNS" in content or b"eXIf" in content:
        return None
    return Header(width, height, mode)


def decode_plain(content: bytes, header: Header) -> Any:
    """None if it is damaged."""
    try:
        return _decoder()(content, (header.height, header.width), header.mode)
    except Exception:  # it raises nothing narrower. Pillow will name the damage.
        return None


@cache
def _decoder() -> Any:
    return find_spec("kornia_rs") and import_module("kornia_rs").io.decode_image_png_u8
