"""USB cameras. A process of its own reads one, and sends its frames here.

Nothing can interrupt FFmpeg while it waits for a stalled camera, and its frames point into the
driver's memory, which goes when the plug is pulled. A process can be ended, and takes both along.
"""

import json
import os
import select
import struct
import subprocess
import sys
from collections.abc import Callable, Generator
from dataclasses import asdict
from functools import partial

import numpy as np

from edgecls.errors import StreamError
from edgecls.preprocessing.spec import InputSpec
from edgecls.streams.frame import Frame

HEADER = struct.Struct("=cIII")  # the kind, the height and width of an array, and the length
JPEG, RGB, ERROR = b"J", b"R", b"E"
STALL_SECONDS, _START_SECONDS = 5.0, 30.0


def read(find_device: Callable[[], str], spec: InputSpec) -> Generator[Frame, None, None]:
    if sys.platform != "linux":
        raise StreamError("USB cameras need Linux. Record a video, and give that file")
    if not os.path.exists(device := find_device()):  # noqa: PTH110
        raise StreamError("there is no such device. `edgecls doctor` lists the cameras")
    command = [
        sys.executable,
        "-P",
        "-m",
        "edgecls.streams.readers.v4l2",
        device,
        json.dumps(asdict(spec)),
    ]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,  # it ends when this closes
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # so that only we get a Ctrl-C
    ) as relay:
        assert relay.stdout
        pipe, patience = relay.stdout.fileno(), _START_SECONDS
        try:
            while True:
                kind, height, width, size = HEADER.unpack(_take(pipe, HEADER.size, patience))
                content, patience = _take(pipe, size, STALL_SECONDS), STALL_SECONDS
                if kind == ERROR:
                    raise StreamError(content.decode())
                if kind == JPEG:
                    yield Frame(partial(bytes, content), size, live=True)
                else:
                    pixels = np.frombuffer(content, np.uint8).reshape(height, width, 3)
                    yield Frame(pixels.view, size, live=True)
        finally:
            relay.kill()


def _take(pipe: int, size: int, patience: float) -> bytearray:
    content, waiting = bytearray(), select.poll()
    waiting.register(pipe, select.POLLIN)
    while len(content) < size:
        if not waiting.poll(1000 * patience):
            raise StreamError(f"it sent no frame for {patience:g} seconds")
        if not (piece := os.read(pipe, size - len(content))):
            raise StreamError("the process that reads it crashed")
        content += piece
    return content
