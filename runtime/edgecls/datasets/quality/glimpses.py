"""The least decoding that shows a picture to be readable, and tells it from others."""

import hashlib
from typing import NamedTuple

import numpy as np

from edgecls.errors import PictureError
from edgecls.preprocessing.decode import Source, decode, read_bytes, unreadable
from edgecls.preprocessing.formats import jpeg
from edgecls.preprocessing.resize import resize
from edgecls.preprocessing.spec import InputSpec

THUMBNAIL = 16
_SPEC = InputSpec(THUMBNAIL, THUMBNAIL, 1)
_SMALLEST_PHOTO = 64  # smaller pictures, such as digits, look alike without being copies


class Glimpse(NamedTuple):
    digest: bytes
    thumbnail: bytes | None  # only of a photo


def glimpse(source: Source) -> Glimpse:
    try:
        content = source if isinstance(source, np.ndarray) else read_bytes(source)
        decoded = decode(content, _SPEC)
    except (OSError, PictureError) as error:
        raise unreadable(source, error.__cause__ or error) from error
    # A JPEG or a large picture is decoded small, so its pixels would not tell it from every other.
    small = isinstance(content, bytes) and (decoded.cropped or content.startswith(jpeg.START))
    identity = bytes(content) if small else decoded.pixels.tobytes()
    thumbnail = resize(decoded, _SPEC).tobytes() if min(decoded.size) >= _SMALLEST_PHOTO else None
    return Glimpse(hashlib.sha256(identity).digest(), thumbnail)
