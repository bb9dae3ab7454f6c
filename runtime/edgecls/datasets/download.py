"""Downloads that are announced, checked and kept."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from edgecls.errors import DataError
from edgecls.system.files import atomic_write
from edgecls.system.terminal import say


def download(url: str, sha256: str, folder: Path) -> Path:
    """The file at `url`, fetched into `folder` unless a sound copy is there."""
    path = folder / url.rpartition("/")[2]
    if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    say(f"Downloading {url} to {folder}")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with urlopen(url, timeout=30) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise DataError(
            f"Cannot download {url}: {getattr(error, 'reason', error)}. "
            f"Connect to the internet, or fetch it elsewhere and save it as {path}."
        ) from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DataError(f"{url} does not have the expected checksum, so it was discarded.")
    with atomic_write(path) as file:
        file.write(content)
    return path
