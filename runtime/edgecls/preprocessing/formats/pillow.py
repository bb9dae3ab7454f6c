"""The formats that Pillow reads for us, and the memory that it takes to decode each."""

import io
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from PIL import Image

from edgecls.errors import PictureError, require_extra

# What a library holds beside the finished image, in bytes for each pixel: the most that
# `benchmarks/memory.py` measures, rounded up.
_LIBRARY_BYTES = {"WEBP": 13, "AVIF": 11, "HEIF": 9}
# The same for those of Pillow's own decoders that do not work row by row.
_DECODER_BYTES = {"bmp_rle": 3, "ppm": 12, "ppm_plain": 12}
_PLUGINS = ("Png", "WebP", "Bmp", "Gif", "Ppm", "Tiff")
_HEIC_BRANDS = (b"ftyphe", b"ftypmi", b"ftypms")
_AVIF_BRANDS = (b"avif", b"avis")
_ORIENTATION, _ROWS_PER_STRIP, _TILE_WIDTH, _TILE_LENGTH = 274, 278, 322, 323


class Unloaded(NamedTuple):
    size: tuple[int, int]
    bytes_to_load: int
    open: Callable[[], Image.Image]


def look_at(content: bytes) -> Unloaded:
    if size := _webp_size(content):  # to open one is to allocate most of what it needs
        needed = size[0] * size[1] * (4 + _LIBRARY_BYTES["WEBP"]) + len(content)
        return Unloaded(size, needed, lambda: _open(content))
    image = _open(content)
    return Unloaded(image.size, _bytes_to_load(image, len(content)), lambda: image)


def _webp_size(content: bytes) -> tuple[int, int] | None:
    kind = content[8:16] if content.startswith(b"RIFF") else b""
    fields = int.from_bytes(content[20:30], "little")
    if kind == b"WEBPVP8X":
        return (fields >> 32 & 0xFFFFFF) + 1, (fields >> 56) + 1
    if kind == b"WEBPVP8L":
        return (fields >> 8 & 0x3FFF) + 1, (fields >> 22 & 0x3FFF) + 1
    return (fields >> 48 & 0x3FFF, fields >> 64 & 0x3FFF) if kind == b"WEBPVP8 " else None


def _open(content: bytes) -> Image.Image:
    """As `Image.open` does, but without its limit, which would refuse a 200 MP phone photo."""
    brands = content[8 : min(int.from_bytes(content[:4]), 64)] if content[4:8] == b"ftyp" else b""
    if any(brand in brands for brand in _AVIF_BRANDS):
        if not (find_spec("PIL._avif") and find_spec("PIL.AvifImagePlugin")):
            raise PictureError("AVIF needs Pillow 11.3 or later. Upgrade it, or save it as JPEG")
        return import_module("PIL.AvifImagePlugin").AvifImageFile(io.BytesIO(content))
    if content.startswith(_HEIC_BRANDS, 4):
        require_extra("heic", "HEIC", "pi_heif")
        from pi_heif import HeifImageFile

        return HeifImageFile(io.BytesIO(content))
    for name in _PLUGINS:
        reader, accepts = _plugin(name)
        if accepts(content[:16]):
            return reader(io.BytesIO(content), "")
    raise PictureError("it is not a JPEG, PNG, WebP, AVIF, HEIC, BMP, GIF, TIFF or PPM image")


def _bytes_to_load(image: Any, file_size: int) -> int:
    """The most memory that `image.load()` may take."""
    pixels = image.width * image.height
    each = 1 if image.mode in ("1", "L", "P") else 2 if image.mode.startswith("I;16") else 4
    if image.format in _LIBRARY_BYTES:
        return pixels * (each + _LIBRARY_BYTES[image.format]) + file_size
    decoder = image.tile[0][0] if image.tile else ""
    if image.format != "TIFF":
        return pixels * (each + _DECODER_BYTES.get(decoder, 0))
    tags = image.tag_v2
    copies = 1 if tags.get(_ORIENTATION, 1) == 1 else 2
    strip = image.width * min(tags.get(_ROWS_PER_STRIP, image.height), image.height)
    piece = max(strip, tags.get(_TILE_WIDTH, 0) * tags.get(_TILE_LENGTH, 0))
    # libtiff unpacks a whole strip or tile, at up to 16 bits for each of four channels.
    return pixels * each * copies + (8 * piece + file_size if decoder == "libtiff" else 0)


@cache
def _plugin(name: str) -> tuple[Any, Any]:
    import_module(f"PIL.{name}ImagePlugin")
    reader, accepts = Image.OPEN[name.upper()]
    if name in ("Gif", "Png"):
        # On opening an animation, Pillow fills a backdrop for the second frame, however large.
        never = property(lambda _: 0, lambda *_: None)
        reader = type(name, (reader,), {"disposal_method": never, "dispose_op": never})  # type: ignore[arg-type]
    return reader, accepts
