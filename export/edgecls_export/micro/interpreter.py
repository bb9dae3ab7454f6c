"""Running a file in the real TFLite Micro interpreter."""

import threading
from bisect import bisect_left
from importlib.util import find_spec
from typing import Any

from edgecls.arrays import Outputs, Pixels
from edgecls.engines import Session
from edgecls.engines.litert import with_int8_ports
from edgecls.errors import EdgeclsError, ModelError
from edgecls.system.native_logs import native_logs_silenced
from edgecls_export.targets.micro import output_levels

_ARENAS = range(4096, 1 << 28, 16)


def require_interpreter() -> None:
    if not find_spec("tflite_micro"):
        raise EdgeclsError(
            "--format micro verifies its file with the package tflite-micro, which exists only for "
            "Linux on x86-64. Export there, as in WSL or a container, with the train extra."
        )


def least_arena(content: bytes) -> int:
    """In bytes. A 32-bit board's records are smaller, but its fast kernels may want scratch."""

    def is_enough(size: int) -> bool:
        try:
            _open(content, size)
        except RuntimeError:
            return False
        return True

    if (found := bisect_left(_ARENAS, True, key=is_enough)) == len(_ARENAS):
        raise ModelError("TFLite Micro cannot run this network. EDGECLS_DEBUG=1 shows its reason.")
    return _ARENAS[found]


def open_session(content: bytes, arena: int) -> Session:
    interpreter, outputs, lock = _open(content, arena), output_levels(content), threading.Lock()

    def run(pixels: Pixels) -> Outputs:
        with lock:
            interpreter.set_input(pixels[None], 0)
            interpreter.invoke()
            return {name: interpreter.get_output(at)[0].copy() for at, name in enumerate(outputs)}

    return with_int8_ports(run, [*outputs.values()])


def _open(content: bytes, arena: int) -> Any:
    from tflite_micro import runtime

    with native_logs_silenced():
        return runtime.Interpreter.from_bytes(content, arena_size=arena)
