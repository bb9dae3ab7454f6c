"""Reading a text file as an editor or a spreadsheet saved it."""

from pathlib import Path

from edgecls.errors import DataError
from edgecls.system.terminal import say

MAX_BYTES = 256 << 20
_ENCODINGS = ["utf-8", "windows-1252"]


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 with its byte order mark, or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    if not (content := path.read_bytes()):
        return ""
    # Statistical detectors take one UTF-8 table of file names in twenty for something else.
    decoded = UnicodeDammit(content, user_encodings=_ENCODINGS)
    expected = decoded.original_encoding in (*_ENCODINGS, decoded.detector.sniffed_encoding)
    if decoded.contains_replacement_characters or not expected:
        raise DataError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    if decoded.original_encoding == "windows-1252":
        say(f"Reading {path} as Western European (Windows-1252). If it is not, save it as UTF-8.")
    return decoded.unicode_markup or ""
