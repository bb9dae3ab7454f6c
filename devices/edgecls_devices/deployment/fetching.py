"""`fetch`: bringing the frames that a board has saved to where `label` finds them."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO

from edgecls.datasets.collection import folder_name
from edgecls.datasets.folders import split_folders
from edgecls.datasets.sorting import UNLABELLED, WORKSPACE
from edgecls.errors import EdgeclsError
from edgecls.preprocessing.decode import MAX_BYTES
from edgecls.system.files import write_file
from edgecls.system.terminal import Progress
from edgecls_devices.deployment import saved
from edgecls_devices.deployment.ssh import RUN_STDIN, check_status, ssh_command

_LONGEST_LINE = 1 << 16


def fetch(
    host: str,
    out: str | os.PathLike[str] = "photos",
    *,
    name: str = "main",
    regions: Sequence[str] = (),
    move: bool = False,
    ssh_config: Path | None = None,
) -> list[Path]:
    """Copy the new frames into the data set `out`, as unlabelled, and return their paths.

    With `move`, every frame that has been copied is then removed from the board.
    """
    command, root = ssh_command(host, ssh_config, RUN_STDIN), Path(out)
    folder = split_folders(root).get("train", root) if root.is_dir() else root
    # Frames leave `UNLABELLED` as they are labelled, so a list says which have come already.
    record = folder / WORKSPACE / "fetched"
    known = set(record.read_text("ascii", "replace").split()) if record.exists() else set()
    new, on_board = list[Path](), dict[str, str]()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh:
        assert ssh.stdin and ssh.stdout
        try:
            with suppress(BrokenPipeError), ssh.stdin:  # its status says why
                ssh.stdin.write(_script("send", name, list(regions), sorted(known)))
            with Progress("Fetched", None) as report:
                for path, digest, content in _received(ssh.stdout, host):
                    if content and digest not in known:
                        new.append(_store(folder / UNLABELLED, PurePosixPath(path).name, content))
                        known.add(saved.digest_of(content))
                        report(len(new))
                    if digest in known:
                        on_board[path] = digest
        finally:
            if new:
                record.parent.mkdir(exist_ok=True)
                write_file(record, "\n".join(sorted(known)))
    check_status(ssh.returncode, host, "fetch")
    if move and on_board:
        done = subprocess.run(command, input=_script("remove", name, on_board), check=False)
        check_status(done.returncode, host, "removal")
    return new


def _script(function: str, *arguments: object) -> bytes:
    return Path(saved.__file__).read_bytes() + f"{function}{arguments!a}\n".encode()


def _received(stream: IO[bytes], host: str) -> Iterator[tuple[str, str, bytes]]:
    lines = iter(lambda: stream.readline(_LONGEST_LINE), b"")
    for line in lines if saved.START[1:] in lines else ():
        try:
            about = json.loads(line)
            path, digest, size = str(about["path"]), str(about["digest"]), int(about["size"])
            if not 0 <= size <= MAX_BYTES or len(content := stream.read(size)) < size:
                raise ValueError(path)
        except (ValueError, KeyError, TypeError) as error:
            raise EdgeclsError(f"The transfer from {host} was cut short. Fetch again.") from error
        yield path, digest, content


def _store(home: Path, name: str, content: bytes) -> Path:
    """Another file of that name stays, and this one goes in a numbered folder."""
    places = (home / (str(n) if n > 1 else "") / folder_name(name) for n in count(1))
    path = next(each for each in places if not each.exists() or each.read_bytes() == content)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, content)
    return path
