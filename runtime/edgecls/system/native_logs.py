"""Keeping the log lines of native libraries off the terminal."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def native_logs_silenced() -> Iterator[None]:
    """Discard what is written to descriptor 2, unless `EDGECLS_DEBUG` is set.

    LiteRT and TensorFlow log from C++ with no switch. This affects every thread: keep it brief.
    """
    if os.environ.get("EDGECLS_DEBUG") or sys.stderr is None:
        yield
        return
    with _lock, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        sys.stderr.flush()
        terminal = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)
