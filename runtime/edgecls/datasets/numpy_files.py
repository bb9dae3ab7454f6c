"""An `.npz` file, or a folder of `.npy` files. Pickles are never loaded."""

import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from edgecls.datasets.arrays import from_arrays, role_of
from edgecls.datasets.dataset import Dataset
from edgecls.errors import DataError


def read_npz(path: Path) -> Dataset | None:
    if path.suffix.lower() != ".npz" or not path.is_file():
        return None
    with _explained(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        # Arrays with other names stay unread, and are listed if no pictures are found.
        arrays = {name: archive[name] if role_of(name) else np.empty(0) for name in archive}
    return from_arrays(arrays)


def read_npy_folder(folder: Path) -> Dataset | None:
    arrays = {}
    for path in sorted(folder.glob("[!.]*.[nN][pP][yY]")):
        if role_of(path.stem):
            with _explained(path):
                arrays[path.name] = np.asarray(np.lib.format.open_memmap(path, "r"))
    roles = {found[1] for name in arrays if (found := role_of(name))}
    return from_arrays(arrays) if "pictures" in roles else None


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        EOFError,
        MemoryError,
        NotImplementedError,
        SyntaxError,
        tokenize.TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DataError(
            f"Cannot read {path}: {str(error).rstrip('.')}. "
            "It must be whole, and hold plain numbers or text, not Python objects."
        ) from error
