"""An `.npz` file, or a folder of `.npy` files. Pickles are never loaded."""

import math
import shutil
import tokenize
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from edgecls.arrays import Array
from edgecls.datasets.archives import check_growth
from edgecls.datasets.arrays.conversion import from_arrays, role_of
from edgecls.datasets.dataset import Dataset
from edgecls.errors import DataError
from edgecls.system.files import raise_if_disk_is_full, scratch_file
from edgecls.system.zips import ZIP_DAMAGE


def read_npz(path: Path) -> Dataset | None:
    if path.suffix.lower() != ".npz" or not path.is_file():
        return None
    return from_arrays(mapped_npz(path, role_of))


def mapped_npz(path: Path, wanted: Callable[[str], object]) -> dict[str, Array]:
    """The arrays, unpacked to disk so that they need not fit in memory. Unwanted ones are empty."""
    arrays = {}
    with _explained(path), zipfile.ZipFile(path) as archive:
        check_growth(path, archive.infolist())
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            arrays[name] = _mapped(archive, member) if wanted(name) else np.empty(0)
    return arrays


def _mapped(archive: zipfile.ZipFile, member: str) -> Array:
    with archive.open(member) as packed, scratch_file() as file:
        first = np.lib.format.read_magic(packed) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read(packed)
        if dtype.hasobject:
            raise ValueError(f"{member} is a pickle")
        shutil.copyfileobj(packed, file)
        file.flush()
        if file.tell() != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"{member} does not hold the {shape} values that it declares")
        if not file.tell():
            return np.empty(shape, dtype)
        return np.asarray(np.memmap(file, dtype, "r", shape=shape, order="F" if fortran else "C"))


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
    except (*ZIP_DAMAGE, MemoryError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise_if_disk_is_full(error)
        raise DataError(
            f"Cannot read {path}: {str(error).rstrip('.')}. "
            "It must be whole, and hold plain numbers or text, not Python objects."
        ) from error
