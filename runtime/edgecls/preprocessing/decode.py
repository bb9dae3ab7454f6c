"""Decoding: from whatever the user holds to 8-bit grey or RGB pixels."""

import io
import os
import struct
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from edgecls.arrays import Pixels
from edgecls.errors import EdgeclsError, PictureError
from edgecls.preprocessing import flattening
from edgecls.preprocessing.formats import jpeg, png
from edgecls.preprocessing.formats.pillow import Unloaded, look_at
from edgecls.preprocessing.spec import NEAR_RULE, InputSpec
from edgecls.system.memory import SMALL, reserved

try:
    import simplejpeg
except ModuleNotFoundError:  # it has no wheel for 32-bit Arm
    simplejpeg = None

MAX_PIXELS = 250_000_000
MAX_SIDE = 65_535  # as in a JPEG. The resizer's tables grow with a side, however thin it is.
MAX_BYTES = 512 << 20

_BYTES = (bytes, bytearray, memoryview)
_NO_NEED = nullcontext()
_ORIENTATION_TAG = 0x0112
_NEAR_SIDE, _NEAR_AREA = 0.8, 0.9  # the least shares of the input's that `NEAR_RULE` decodes
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)
_TOO_LARGE = (Image.DecompressionBombError, MemoryError, OverflowError)


class Decoded(NamedTuple):
    """Pixels as they are stored (height × width × 1 or 3), and the EXIF turn that they await."""

    pixels: Pixels
    orientation: int
    size: tuple[int, int]  # the width and height of the whole picture, at full scale
    cropped: bool = False  # a large picture is cropped and partly reduced as it is decoded
    origin: bytes | Image.Image | None = None  # kept where the pixels depend on the input


Source: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | Pixels | Decoded
)


def decode(source: Source, spec: InputSpec) -> Decoded:
    """Decode `source` for `spec`. A JPEG comes out at the smallest scale that still covers it."""
    if isinstance(source, np.ndarray):
        pixels = _checked_array(source)
        return Decoded(pixels, 1, (pixels.shape[1], pixels.shape[0]))
    if isinstance(source, Decoded):
        return source
    try:
        if isinstance(source, Image.Image):
            return _load(Unloaded(source.size, 0, lambda: source), spec, source)
        content = read_bytes(source)
        if content.startswith(jpeg.START):
            return _from_jpeg(content, spec)
        return _from_plain_png(content) or _load(look_at(content), spec, content)
    except (EdgeclsError, *_DAMAGE, *_TOO_LARGE) as error:
        raise unreadable(source, error) from error


def decode_again(decoded: Decoded, spec: InputSpec) -> Decoded:
    """What `decode` gives for another size or crop. It decodes only if that would differ."""
    pixels, orientation, (width, height), cropped, origin = decoded
    if origin is None:
        return decoded
    factor = _reduction(width, height, spec, orientation)
    same = not cropped and pixels.shape[:2] == (-(-height // factor), -(-width // factor))
    return decoded if same else decode(origin, spec)


def measure(source: Source) -> tuple[tuple[int, int], int]:
    """A picture's stored size, and its EXIF turn. A camera's JPEG is not decoded for that."""
    header = (
        isinstance(source, bytes) and source.startswith(jpeg.START) and jpeg.read_header(source)
    )
    if header and header.width * header.height:
        return (header.width, header.height), _orientation(header.exif) if header.exif else 1
    decoded = decode(source, InputSpec(1, 1, 1))
    return decoded.size, decoded.orientation


def unreadable(source: Source, error: BaseException) -> PictureError:
    name = str(source) if isinstance(source, str | os.PathLike) else "the image"
    reason = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
    if isinstance(error, MemoryError):
        reason = "it does not fit in memory"
    if isinstance(error, FileNotFoundError) and os.path.islink(name):  # noqa: PTH114
        reason = f"it is a link to {os.readlink(name)}, which does not exist"  # noqa: PTH115
    return PictureError(f"Cannot read {name}: {reason}.")


def encode(pixels: Pixels, kind: str) -> bytes:
    """The bytes of a "JPEG" or "PNG" file."""
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, kind, quality=95)
    return file.getvalue()


def read_bytes(source: Source) -> bytes:
    if isinstance(source, _BYTES):
        _check_length(len(source))
        return bytes(source)
    if not isinstance(source, str | os.PathLike):
        raise PictureError(
            f"got a {type(source).__name__}, not a path, bytes, a Pillow image or an array"
        )
    with open(source, "rb", buffering=0) as file:  # noqa: PTH123
        _check_length(size := os.fstat(file.fileno()).st_size)
        with _room_for(size):
            content = file.read(size + 1)  # one call, since each hands the GIL to another thread
        return content if len(content) == size else content + file.read()


def _room_for(size: int) -> AbstractContextManager[None]:
    return reserved(size) if size > SMALL else _NO_NEED


def _check_size(width: int, height: int) -> None:
    if 0 < width * height <= MAX_PIXELS and width <= MAX_SIDE >= height:
        return
    if width * height:
        raise PictureError(
            f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} MP, "
            f"or of {MAX_SIDE:,} pixels a side"
        )
    raise PictureError("it has no pixels")


def _check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise PictureError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")


def _from_jpeg(content: bytes, spec: InputSpec) -> Decoded:
    if not (header := jpeg.read_header(content)):
        raise PictureError("it is truncated, or its JPEG header is damaged")
    width, height = header.width, header.height
    orientation = _orientation(header.exif) if header.exif else 1
    factor = _reduction(width, height, spec, orientation)
    each = 3 if simplejpeg and header.channels != 4 else 12  # Pillow makes copies
    if (needed := header.working_bytes + each * width * height // (factor * factor)) <= SMALL:
        pixels = _jpeg_pixels(content, header, factor, spec.channels)
    else:
        with reserved(needed):
            pixels = _jpeg_pixels(content, header, factor, spec.channels)
    return Decoded(pixels, orientation, (width, height), False, content)


def _jpeg_pixels(content: bytes, header: jpeg.Header, factor: int, channels: int) -> Pixels:
    complaint = ""
    if simplejpeg and header.channels in (1, 3):
        shortened = header.progressive and factor == 8
        try:
            return simplejpeg.decode_jpeg(
                jpeg.without_fine_detail(content, header) if shortened else content,
                "gray" if 1 in (channels, header.channels) else "rgb",
                min_height=-(-header.height // factor),
                min_width=-(-header.width // factor),
            )
        except ValueError as error:  # It refuses every oddity. Pillow reads the harmless ones.
            complaint = str(error)
        if jpeg.LOST_DATA.search(complaint):
            raise PictureError("it is truncated or damaged: part of the image is missing")
        if header.working_bytes and jpeg.NO_END in complaint and not content.endswith(jpeg.END):
            return _jpeg_pixels(content + jpeg.END, header, factor, channels)

    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(jpeg.unable_to_hide_a_loss(content, header, complaint)))
    if image.size != (header.width, header.height):
        raise PictureError("its JPEG header is damaged")
    image.draft("L" if channels == 1 else "RGB", (header.width // factor, header.height // factor))
    return flattening.flat_pixels(image)


def _reduction(width: int, height: int, spec: InputSpec, orientation: int) -> int:
    """The largest of 1, 2, 4 and 8 that leaves enough pixels for the input."""
    _check_size(width, height)
    if (orientation > 4) != (spec.rotate in (90, 270)):
        width, height = height, width
    if spec.crop:
        width, height = int(width * spec.crop[2]), int(height * spec.crop[3])
    across, down = width / spec.width, height / spec.height
    spare = across if across < down else down
    if spec.resize == NEAR_RULE:
        spare = min(spare / _NEAR_SIDE, (across * down / _NEAR_AREA) ** 0.5)
    return 8 if spare >= 8 else 4 if spare >= 4 else 2 if spare >= 2 else 1


def _from_plain_png(content: bytes) -> Decoded | None:
    if not (header := png.plain_header(content)):
        return None
    _check_size(header.width, header.height)
    with _room_for(png.BYTES_A_PIXEL * header.width * header.height):
        pixels = png.decode_plain(content, header)
    return None if pixels is None else Decoded(pixels, 1, (header.width, header.height))


def _load(picture: Unloaded, spec: InputSpec, origin: bytes | Image.Image) -> Decoded:
    _check_size(*picture.size)
    with _room_for(picture.bytes_to_load + flattening.bytes_to_flatten(*picture.size, spec)):
        image = picture.open()
        try:
            return _from_pillow(image, spec, origin)
        finally:
            if image is not origin:
                image.close()  # before the next thread counts on that memory


def _from_pillow(image: Image.Image, spec: InputSpec, origin: bytes | Image.Image) -> Decoded:
    image.load()
    flattening.check_depth(image)
    # Pillow turns a TIFF upright as it loads it, and keeps no EXIF block for it.
    orientation = _orientation(image.info.get("exif", b""))
    if not flattening.needs_strips(*image.size):
        return Decoded(flattening.flat_pixels(image), orientation, image.size)
    pixels = flattening.flat_and_lowered(image, spec, orientation)
    return Decoded(pixels, orientation, image.size, cropped=True, origin=origin)


def _orientation(exif: bytes) -> int:
    tags = Image.Exif()
    try:
        tags.load(exif)
        orientation = tags.get(_ORIENTATION_TAG, 1)
    except _DAMAGE:
        return 1  # viewers show a picture with broken EXIF as it is stored
    return int(orientation) if orientation in range(1, 9) else 1


def _checked_array(array: Pixels) -> Pixels:
    if array.dtype != np.uint8:
        raise PictureError(f"An array must hold uint8 pixels from 0 to 255, not {array.dtype}.")
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim != 3 or array.shape[2] not in (1, 3) or not array.size:
        raise PictureError(
            f"An array must be height × width × 3 (RGB) or grey, not of shape {array.shape}. "
            "Put channels last, and drop any fourth channel or batch axis."
        )
    return array
