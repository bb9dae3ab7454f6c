"""Reaching a board with the system's OpenSSH, so the user's config, keys and known hosts hold."""

import re
import shutil
from pathlib import Path

from edgecls.errors import EdgeclsError, OptionError

RUN_STDIN = "python3 -I -"  # a board's shell sees no name: each travels inside what Python reads

_HOST = re.compile(r"(ssh://)?(\w[\w.-]*@)?(\w[\w.-]*|\[?[0-9a-fA-F:]+\]?)(:\d+)?", re.ASCII)
_SSH_FAILED = 255


def ssh_command(host: str, config: Path | None, command: str) -> list[str]:
    # A ProxyCommand in the user's config would hand odd characters to a shell here.
    if not _HOST.fullmatch(host):
        raise OptionError(f"{host!r} is not a host. Give user@host, or a name from ~/.ssh/config.")
    if not shutil.which("ssh"):
        raise EdgeclsError("Reaching a board needs OpenSSH's ssh, which is not installed.")
    options = ["-T", "-o", "ServerAliveInterval=15", *(["-F", str(config)] if config else [])]
    return ["ssh", *options, "--", _address(host), command]


def _address(host: str) -> str:
    return f"ssh://{host}" if re.fullmatch(r"[^:]+:\d+", host) else host


def check_status(status: int, host: str, job: str = "deploy") -> None:
    if status == _SSH_FAILED:
        raise EdgeclsError(
            f"The connection to {host} failed. Check that `ssh {_address(host)}` works."
        )
    if status:
        raise EdgeclsError(f"The {job} failed on {host}, for the reason above.")
