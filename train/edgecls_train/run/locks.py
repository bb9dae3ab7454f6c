"""Having a folder to ourselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from edgecls.errors import EdgeclsError
from edgecls.system.files import remove_partial_files


@contextmanager
def exclusive(workspace: Path, doing: str) -> Iterator[None]:
    """Make and lock `workspace`, a hidden folder in the one that is written to, or refuse."""
    workspace.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(workspace / "lock").acquire(timeout=0)
    except Timeout as error:
        raise EdgeclsError(f"Another process is {doing} {workspace.parent}.") from error
    with lock:
        for folder in workspace, workspace.parent:
            remove_partial_files(folder)
        yield
