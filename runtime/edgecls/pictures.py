"""Decoding: from whatever the user holds to 8-bit grey or RGB pixels."""

import io
import os
import struct
from importlib import import_module
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgecls import jpeg, png
from edgecls.errors import EdgeclsError, PictureError, require_extra
from edgecls.manifest import InputSpec

try:
    import simplejpeg
except ModuleNotFoundError:  # it has no wheel for 32-bit Arm
    simplejpeg = None

Pixels: TypeAlias = NDArray[np.uint8]
Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | Pixels

MAX_PIXELS = 250_000_000
MAX_BYTES = 512 << 20
BACKGROUND = "white"

_FORMATS = ("Png", "WebP", "Bmp", "Gif", "Ppm", "Tiff")
_HEIC_BRANDS = (b"ftyphe", b"ftypmi", b"ftypms")
_ORIENTATION_TAG = 0x0112
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)
_TOO_LARGE = (Image.DecompressionBombError, MemoryError, OverflowError)


class Decoded(NamedTuple):
    """Pixels as they are stored (height × width × 1 or 3), and the EXIF turn that they await."""

    pixels: Pixels
    orientation: int = 1


def decode(source: Source, spec: InputSpec) -> Decoded:
    """Decode `source`. A JPEG comes out at the smallest scale that still covers `spec`."""
    if isinstance(source, np.ndarray):
        return Decoded(_checked_array(source))
    try:
        if isinstance(source, Image.Image):
            return _from_pillow(source)
        content = read_bytes(source)
        if content.startswith(jpeg.START):
            return _from_jpeg(content, spec)
        if (pixels := png.decode_plain(content)) is not None:
            return Decoded(pixels)
        return _from_pillow(_open(content))
    except (EdgeclsError, *_DAMAGE, *_TOO_LARGE) as error:
        raise unreadable(source, error) from error


def unreadable(source: Source, error: BaseException) -> PictureError:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the picture"
    reason = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
    if isinstance(error, MemoryError):
        reason = "it does not fit in memory"
    return PictureError(f"Cannot read {name}: {reason}.")


def encode(pixels: Pixels, kind: str) -> bytes:
    """The bytes of a "JPEG" or "PNG" file."""
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, kind, quality=95)
    return file.getvalue()


def read_bytes(source: Source) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        _check_length(len(source))
        return bytes(source)
    if not isinstance(source, str | os.PathLike):
        raise PictureError(
            f"got a {type(source).__name__}, not a path, bytes, a Pillow image or an array"
        )
    with open(source, "rb", buffering=0) as file:  # noqa: PTH123
        _check_length(size := os.fstat(file.fileno()).st_size)
        content = file.read(size + 1)  # one call, since each hands the GIL to another thread
        return content if len(content) == size else content + file.read()


def _open(content: bytes) -> Image.Image:
    """As `Image.open` does, but with our limit: Pillow's would refuse a 200 MP phone photo."""
    if content.startswith(_HEIC_BRANDS, 4):
        require_extra("heic", "HEIC", "pi_heif")
        from pi_heif import HeifImageFile

        return _within_limit(HeifImageFile(io.BytesIO(content)))
    for name in _FORMATS:
        if name.upper() not in Image.OPEN:
            import_module(f"PIL.{name}ImagePlugin")
        reader, accepts = Image.OPEN[name.upper()]
        if accepts and accepts(content[:16]):
            return _within_limit(reader(io.BytesIO(content), ""))
    raise PictureError("it is not a JPEG, PNG, WebP, HEIC, BMP, GIF, TIFF or PPM picture")


def _within_limit(image: Image.Image) -> Image.Image:
    _check_size(*image.size)
    return image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PictureError(f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} MP")


def _check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise PictureError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")


def _from_jpeg(content: bytes, spec: InputSpec) -> Decoded:
    header = jpeg.read_header(content)
    if simplejpeg and header and header.channels in (1, 3):
        orientation = _orientation(header.exif) if header.exif else 1
        factor = _reduction(header.width, header.height, spec, orientation)
        shortened = header.progressive and factor == 8
        try:
            pixels = simplejpeg.decode_jpeg(
                jpeg.without_fine_detail(content, header) if shortened else content,
                "gray" if 1 in (spec.channels, header.channels) else "rgb",
                min_height=-(-header.height // factor),
                min_width=-(-header.width // factor),
            )
            return Decoded(pixels, orientation)
        except ValueError:
            pass  # It refuses every oddity. Pillow reads the harmless ones and names the rest.

    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(content))
    orientation = _orientation(image.info.get("exif", b""))
    factor = _reduction(image.width, image.height, spec, orientation)
    image.draft(
        "L" if spec.channels == 1 else "RGB", (image.width // factor, image.height // factor)
    )
    return Decoded(_flat_pixels(image), orientation)


def _reduction(width: int, height: int, spec: InputSpec, orientation: int) -> int:
    """The largest of 1, 2, 4 and 8 that leaves at least the model's pixels along both axes."""
    _check_size(width, height)
    if (orientation > 4) != (spec.rotate in (90, 270)):
        width, height = height, width
    if spec.crop:
        width, height = int(width * spec.crop[2]), int(height * spec.crop[3])
    spare = min(width // spec.width, height // spec.height)
    return 8 if spare >= 8 else 4 if spare >= 4 else 2 if spare >= 2 else 1


def _from_pillow(image: Image.Image) -> Decoded:
    pixels = _checked_array(_flat_pixels(image))
    # Pillow turns a TIFF upright as it loads it, and keeps no EXIF block for it.
    return Decoded(pixels, _orientation(image.info.get("exif", b"")))


def _orientation(exif: bytes) -> int:
    tags = Image.Exif()
    try:
        tags.load(exif)
        orientation = tags.get(_ORIENTATION_TAG, 1)
    except _DAMAGE:
        return 1  # viewers show a picture with broken EXIF as it is stored
    return int(orientation) if orientation in range(1, 9) else 1


def _flat_pixels(image: Image.Image) -> Pixels:
    """Eight bits a channel, grey or RGB, with `BACKGROUND` behind any transparency."""
    if image.mode == "F" or (image.mode == "I" and image.format not in ("PNG", "PPM")):
        raise PictureError("32-bit pixels have no agreed range. Save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to 255
        deep = np.asarray(image)
        clear = deep == image.info.get("transparency", -1)
        image = Image.fromarray(np.where(clear, 255, deep >> 8).astype(np.uint8))
    elif image.mode in ("LA", "La", "PA", "RGBA", "RGBa") or "transparency" in image.info:
        backdrop = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    return np.atleast_3d(np.asarray(image))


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
