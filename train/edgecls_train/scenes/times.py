"""When each photo was taken, where its name or its EXIF data says so."""

import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from PIL import ExifTags
from PIL.JpegImagePlugin import JpegImageFile

from edgecls.preprocessing.decode import Source

# As `capture` and most cameras write it: 20240131-184502, or 2024-01-31T18.45.02.
_TIME = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)\D?(\d\d)")


def taken_at(source: Source) -> datetime | None:
    """A file's own dates are not used, since copying changes them."""
    if not isinstance(source, os.PathLike):
        return None
    return _time_in(Path(source).name) or _time_in(_exif_time(Path(source)))


def _exif_time(path: Path) -> str:
    with suppress(OSError, SyntaxError, ValueError), JpegImageFile(path) as image:
        return str(image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal))
    return ""


def _time_in(text: str) -> datetime | None:
    if found := _TIME.search(text):
        year, month, day, hour, minute, second = map(int, found.groups())
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second)
    return None
