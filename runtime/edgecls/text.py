"""Reading a text file as an editor or a spreadsheet saved it."""

from pathlib import Path

from edgecls.errors import DataError

MAX_BYTES = 256 << 20


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 with its byte order mark, or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    # Statistical detectors take one UTF-8 table of file names in twenty for something else.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or ""
