"""Running a shell command when the label changes."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from functools import partial

from edgecls.outputs import Setting, delivery
from edgecls.outputs.delivery import Delivery, Record


def open_on_change(setting: Setting) -> Delivery:
    options = setting.options
    return Delivery("--on-change", partial(_run, str(options.on_change)), options.labels_listed)


def _run(command: str, record: Record) -> None:
    """The label goes in the environment, never into the command, so no shell can run it."""
    values = {
        f"EDGECLS_{key.upper()}": "" if record.get(key) is None else str(record[key])
        for key in ("input", "region", "label", "score", "reason")
    }
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=2,  # stdout is for results
        env=os.environ | values,
        start_new_session=True,  # so that all it starts can be ended with it
    ) as shell:
        try:
            shell.communicate(json.dumps(record).encode() + b"\n", delivery.TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired as error:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL) if os.name == "posix" else shell.kill()
            raise TimeoutError from error
    if shell.returncode:
        raise OSError(f"it ended with status {shell.returncode}")
