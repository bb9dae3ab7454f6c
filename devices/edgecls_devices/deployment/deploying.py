"""`deploy`, over the system's own OpenSSH, so the user's config, keys and known hosts all hold."""

import json
import logging
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from edgecls.errors import EdgeclsError, OptionError
from edgecls.figures import file_size
from edgecls.modelfile import read_model_file
from edgecls.variants import find_variants
from edgecls_devices.deployment.bundle import Deployment, bundled, make_bundle

# The board's shell sees only these two commands. Every name travels inside what they read.
_PROBE = "python3 -I -"
_RUN_BUNDLE = "python3 -I -c " + shlex.quote(
    "import runpy, shutil, sys, tempfile, zipfile\n"
    "with tempfile.NamedTemporaryFile(prefix='edgecls-', suffix='.pyz') as file:\n"
    "    shutil.copyfileobj(sys.stdin.buffer, file); file.flush()\n"
    "    zipfile.is_zipfile(file) or sys.exit('The transfer was cut short.')\n"
    "    runpy.run_path(file.name, run_name='__main__')"
)
_HOST = re.compile(r"(ssh://)?(\w[\w.-]*@)?(\w[\w.-]*|\[?[0-9a-fA-F:]+\]?)(:\d+)?", re.ASCII)
_SSH_FAILED = 255


def deploy(
    model: str | os.PathLike[str], host: str, ssh_config: Path | None = None, **options: Any
) -> None:
    """Check and time `model` on `host`, then switch to it. `options` are `Deployment`'s fields."""
    how, path = Deployment(**options), Path(model)
    read_model_file(find_variants(path)[0] if path.is_dir() else path)  # before anybody waits
    printed = _ssh(host, ssh_config, _PROBE, Path(__file__).with_name("probe.py").read_bytes())
    board = json.loads(printed.splitlines()[-1])  # a login script may have spoken first
    bundle = make_bundle(path, board, how)
    logging.getLogger("edgecls").warning("Sending %s to %s", file_size(len(bundle)), host)
    _ssh(host, ssh_config, _RUN_BUNDLE, bundle, keep_output=False)


def roll_back(host: str, ssh_config: Path | None = None, **options: Any) -> None:
    """Return to the model that was in use before this one."""
    _ssh(host, ssh_config, _RUN_BUNDLE, bundled(Deployment(**options), {}, {}), keep_output=False)


def _ssh(
    host: str, config: Path | None, command: str, stdin: bytes, keep_output: bool = True
) -> bytes:
    # A ProxyCommand in the user's config would hand odd characters to a shell here.
    if not _HOST.fullmatch(host):
        raise OptionError(f"{host!r} is not a host. Give user@host, or a name from ~/.ssh/config.")
    if not shutil.which("ssh"):
        raise EdgeclsError("Deploying needs OpenSSH's ssh, which is not installed.")
    address = f"ssh://{host}" if re.fullmatch(r"[^:]+:\d+", host) else host
    ssh = ["ssh", "-T", "-o", "ServerAliveInterval=15", *(["-F", str(config)] if config else [])]
    done = subprocess.run(
        [*ssh, "--", address, command],
        input=stdin,
        stdout=subprocess.PIPE if keep_output else None,
        check=False,
    )
    if done.returncode == _SSH_FAILED:
        raise EdgeclsError(f"The connection to {host} failed. Check that `ssh {address}` works.")
    if done.returncode:
        raise EdgeclsError(f"The deploy failed on {host}, for the reason above.")
    return done.stdout
