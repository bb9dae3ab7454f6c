"""Sharing this machine's free memory among the threads that decode large pictures."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgecls.errors import PictureError

SMALL = 8 << 20  # up to this, asking the system takes longer than the work
PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")

_SHARE = 0.7  # of what is free. The rest is for requests, the engine and the allocator's slack.
_HUGE = 64 << 20  # below this, the next frame will want the same memory again
_M_ARENA_MAX = -8  # from malloc.h
_ASSUMED_FREE = 4 << 30  # off Linux, on a desktop with swap
# For cgroups 2 and 1: the folder, the file with the limit, and the use that is not cache.
_CGROUP_FILES = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}

_promised = 0
_released = threading.Condition()


@contextmanager
def reserved(size: int) -> Iterator[None]:
    """Wait until `size` bytes are free beside the other threads' work. Refuse if they never are."""
    global _promised
    with _released:
        while size + _promised > (room := _SHARE * free_bytes()):
            if not _promised:
                raise PictureError(
                    f"it needs {size / 1e6:,.0f} MB of memory, and this machine can spare "
                    f"{max(room, 0) / 1e6:,.0f} MB. Make it smaller, or save it as a baseline JPEG"
                )
            _released.wait()
        _promised += size
    try:
        yield
    finally:
        if size > _HUGE:
            give_back()
        with _released:
            _promised -= size
            _released.notify_all()


def free_bytes() -> int:
    """What this process can still take: of the machine, of its container, and under `ulimit`."""
    if sys.platform != "linux":
        return _ASSUMED_FREE
    machine = 1024 * _figure(PROC / "meminfo", "MemAvailable")
    return min(machine, *_under_ulimits(), *_under_cgroups(), sys.maxsize)


def _under_ulimits() -> Iterator[int]:
    import resource

    for kind, use in (resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData"):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield limit - 1024 * _figure(PROC / "self/status", use)


def _under_cgroups() -> Iterator[int]:
    for line in (PROC / "self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        top, limit_file, use = _CGROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            folder = CGROUPS / top / group
            with suppress(OSError, ValueError):  # it is out of sight, or its limit is "max"
                yield int((folder / limit_file).read_text()) - _figure(folder / "memory.stat", use)


def _figure(file: Path, name: str) -> int:
    (figure,) = re.findall(rf"(?m)^{name}:?\s+(\d+)", file.read_text())
    return int(figure)


def give_back() -> None:
    """glibc keeps what has been freed, so huge pictures and old models would add up."""
    _ask_glibc("malloc_trim", 0)


def share_one_heap() -> None:
    """Or each thread would keep tens of megabytes of its own, out of `give_back`'s reach."""
    _ask_glibc("mallopt", _M_ARENA_MAX, 1)


def _ask_glibc(name: str, *arguments: int) -> None:
    import ctypes

    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
