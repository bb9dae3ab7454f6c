"""Plain PNG files through the `png` extra, which gives Pillow's pixels three times as fast."""

import struct
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

_OPENING = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_HEADER = struct.Struct(">16xIIBB")  # width, height, bits, and the kind of colour
_MODES = {(8, 0): "mono", (8, 2): "rgb"}
_MOST_PIXELS = 50_000_000  # it would abort the process if memory ran out


def decode_plain(content: bytes) -> Any:
    """None for any other file, and for one with transparency, a turn or any damage."""
    if not content.startswith(_OPENING) or len(content) < _HEADER.size:
        return None
    width, height, *kind = _HEADER.unpack_from(content)
    mode = _MODES.get((kind[0], kind[1]))
    if not mode or width * height > _MOST_PIXELS or b"tRNS" in content or b"eXIf" in content:
        return None
    try:
        return _decoder() and _decoder()(content, (height, width), mode)
    except Exception:  # it raises nothing narrower. Pillow will name the damage.
        return None


@cache
def _decoder() -> Any:
    return find_spec("kornia_rs") and import_module("kornia_rs").io.decode_image_png_u8
