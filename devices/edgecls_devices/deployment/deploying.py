"""`deploy`, step by step, on this side."""

import json
import os
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgecls.display.numbers import file_size
from edgecls.modelfile.variants import read_chosen
from edgecls.scenefile import read_scene_file
from edgecls.system.files import is_scene
from edgecls.system.terminal import say
from edgecls_devices.deployment.bundle import Deployment, bundled, make_bundle
from edgecls_devices.deployment.ssh import RUN_STDIN, check_status, ssh_command

# The bundle comes after its length, and stdin then stays open for as long as this side lives.
_RUN_BUNDLE = "python3 -I -c " + shlex.quote(
    "import runpy, sys, tempfile\n"
    "with tempfile.NamedTemporaryFile(prefix='edgecls-', suffix='.pyz') as file:\n"
    "    left = int(sys.stdin.buffer.readline())\n"
    "    while left:\n"
    "        piece = sys.stdin.buffer.read(min(left, 1 << 20))\n"
    "        left -= file.write(piece or sys.exit('The transfer was cut short.'))\n"
    "    file.flush()\n"
    "    runpy.run_path(file.name, {'WATCHED': True}, '__main__')"
)


def deploy(
    model: str | os.PathLike[str], host: str, ssh_config: Path | None = None, **options: Any
) -> None:
    """Check and time `model` on `host`, then switch to it. `options` are the command's flags."""
    how, path = Deployment.of(**options), Path(model)
    (read_scene_file if is_scene(path) else read_chosen)(path)  # before anybody waits
    bundle = make_bundle(path, _describe(host, ssh_config), how)
    say(f"Sending {file_size(len(bundle))} to {host}")
    _run_bundle(host, ssh_config, bundle)


def roll_back(host: str, ssh_config: Path | None = None, **options: Any) -> None:
    """Undo the last deploy: return to the model, options and runtime that were there before."""
    _run_bundle(host, ssh_config, bundled(Deployment.of(**options), {}, {}))


def _describe(host: str, config: Path | None) -> dict[str, Any]:
    probe = Path(__file__).with_name("probe.py").read_bytes()
    done = subprocess.run(
        ssh_command(host, config, RUN_STDIN), input=probe, stdout=subprocess.PIPE, check=False
    )
    check_status(done.returncode, host)
    return json.loads(done.stdout.splitlines()[-1])  # a login script may have spoken first


def _run_bundle(host: str, config: Path | None, bundle: bytes) -> None:
    """However this process ends, the board sees its stdin close, and gives up."""
    command = ssh_command(host, config, _RUN_BUNDLE)
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as ssh:
        assert ssh.stdin
        with suppress(BrokenPipeError):  # its status says why
            left = memoryview(b"%d\n%b" % (len(bundle), bundle))
            while left:
                left = left[ssh.stdin.write(left) :]
        check_status(ssh.wait(), host)
