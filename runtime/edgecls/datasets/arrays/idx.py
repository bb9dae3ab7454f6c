"""A folder of IDX files, gzipped or not, as MNIST comes."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from edgecls.arrays import Pixels
from edgecls.datasets.arrays.conversion import from_arrays, role_of
from edgecls.datasets.dataset import Dataset
from edgecls.errors import DataError
from edgecls.system.files import scratch_file

MAX_BYTES = 8 << 30
_NAME = re.compile(r"([^.].*)[-.]idx\d-ubyte(\.gz)?", re.IGNORECASE)


def read_idx_folder(folder: Path, only: str | None = None) -> Dataset | None:
    # Keyed by stem: people unpack a file and keep the archive beside it.
    files = {
        match[1]: path
        for path in sorted(folder.glob("*"))
        if (match := _NAME.fullmatch(path.name)) and path.is_file()
    }
    roles = {path: role_of(path.name) or ("", "") for path in files.values()}
    only = only if (only, "pictures") in roles.values() else None
    # Every split's labels are read, since one split may lack a class.
    wanted = [
        path for path, (split, role) in roles.items() if only in (None, split) or role == "labels"
    ]
    return from_arrays({path.name: _read(path) for path in wanted}, only) if wanted else None


def _read(path: Path) -> Pixels:
    with path.open("rb") as raw:
        # Browsers unpack a download and keep its .gz name, so the content decides.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            zeros, kind, rank = struct.unpack(">HBB", file.read(4))
            if (zeros, kind) != (0, 8) or not 1 <= rank <= 4:
                raise DataError(f"{path} is not an IDX file of unsigned bytes.")
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            size = math.prod(shape)
            if size > MAX_BYTES:
                raise DataError(
                    f"{path} declares {shape}, over the limit of {MAX_BYTES >> 30} GiB."
                )
            with scratch_file() as copy:  # read bit by bit, since the declared size may be false
                while copy.tell() <= size and (piece := file.read(1 << 20)):
                    copy.write(piece)
                copy.flush()
                return np.asarray(np.memmap(copy, np.uint8, "r")).reshape(shape)
        except (struct.error, ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{path} is cut short or damaged. Copy it again.") from error
