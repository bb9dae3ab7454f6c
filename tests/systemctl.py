"""Stands in for a board's `systemctl --user`, which needs a booted systemd.

It runs the unit's own ExecStart, and notes the process in ~/service.pid.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

home, (_, verb, *rest) = Path.home(), sys.argv[1:]
note = home / "service.pid"
if verb in ("restart", "disable") and note.exists():
    with suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid := int(note.read_text()), signal.SIGKILL)
        while Path(f"/proc/{pid}/cmdline").read_bytes():
            time.sleep(0.01)
    note.unlink()
if verb == "restart":
    unit = (home / ".config/systemd/user" / rest[0]).read_text().replace("%h", str(home))
    command = shlex.split(re.search("ExecStart=(.*)", unit)[1])
    (packages,) = Path(command[0]).parents[1].glob("lib/python*/site-packages")
    for module in home.glob("from-apt/*.py"):  # which a board's own Python would have
        shutil.copy(module, packages)
    with (home / "service.log").open("a") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    note.write_text(str(process.pid))
