"""The least decoding that shows a picture to be readable, and tells it from others.

A small photo takes so little that threads would spend their time passing the GIL around. So many
files go to processes that run this module. `multiprocessing` would run the user's script again.
"""

import hashlib
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain
from queue import SimpleQueue
from typing import Any

import numpy as np

from edgecls.arrays import Pixels
from edgecls.errors import EdgeclsError, PictureError
from edgecls.preprocessing.decode import Source, decode, read_bytes, unreadable
from edgecls.preprocessing.formats import jpeg
from edgecls.preprocessing.resize import resize
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.parallel import core_count, ordered_map

THUMBNAIL = 16
_GLANCE = InputSpec(THUMBNAIL, THUMBNAIL, 1)
_SMALLEST_PHOTO = 64  # smaller pictures, such as digits, look alike without being copies
_WORTH_A_PROCESS, _CHUNK = 4000, 64

Glimpse = tuple[bytes, bytes | None] | PictureError  # a digest, and a photo's thumbnail


def glance_at_all(pictures: Sequence[Source] | Pixels) -> Iterator[Glimpse]:
    workers = min(core_count(), len(pictures) // _WORTH_A_PROCESS)
    if workers < 2 or not isinstance(pictures[0], os.PathLike):
        yield from ordered_map(_glance, pictures)
        return
    idle: SimpleQueue[Any] = SimpleQueue()

    def in_a_process(start: int) -> list[Glimpse]:
        process, paths = idle.get(), [*map(str, pictures[start : start + _CHUNK])]
        try:
            pickle.dump(paths, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, BrokenPipeError) as error:
            raise EdgeclsError(f"Decoding crashed at or soon after {paths[0]}.") from error
        finally:
            idle.put(process)

    with ExitStack() as stack:
        for _ in range(workers):  # in sessions of their own, so that only we get a Ctrl-C
            options: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            options["env"] = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            command = [sys.executable, "-P", "-m", __name__]
            idle.put(
                stack.enter_context(subprocess.Popen(command, **options, start_new_session=True))
            )
        chunks = ordered_map(in_a_process, range(0, len(pictures), _CHUNK), workers)
        yield from chain.from_iterable(stack.enter_context(closing(chunks)))


def _glance(source: Source) -> Glimpse:
    try:
        content = source if isinstance(source, np.ndarray) else read_bytes(source)
        decoded = decode(content, _GLANCE)
    except (OSError, PictureError) as error:
        return unreadable(source, error.__cause__ or error)
    # A JPEG or a large picture is decoded small, so its pixels would not tell it from every other.
    small = isinstance(content, bytes) and (decoded.cropped or content.startswith(jpeg.START))
    identity = bytes(content) if small else decoded.pixels.tobytes()
    is_photo = min(decoded.size) >= _SMALLEST_PHOTO
    thumbnail = resize(decoded, _GLANCE).tobytes() if is_photo else None
    return hashlib.sha256(identity).digest(), thumbnail


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump([*map(_glance, pickle.load(sys.stdin.buffer))], sys.stdout.buffer)
            sys.stdout.flush()
