"""Each board is a real sshd on loopback, with a home of its own and no package index."""

import getpass
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from edgecls_devices.deployment import deploying
from processes import free_port, is_listening, program, running, wait_for


@dataclass
class Board:
    name: str
    home: Path
    config: Path
    port: int

    def model(self):
        with suppress(FileNotFoundError):
            return (self.home / "deployed/main/current/model").read_bytes()

    def serves(self, file):
        health = httpx.get(f"http://127.0.0.1:{self.port}/healthz").json()
        return health["model"] == hashlib.sha256(file.read_bytes()).hexdigest()

    def facts(self):
        return deploying._describe(self.name, self.config)

    def job(self):
        return json.loads((self.home / "deployed/main/current/job.json").read_bytes())

    def send(self, bundle, missing=0):
        command = ["ssh", "-F", self.config, self.name, deploying._RUN_BUNDLE]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, **pipes) as ssh:
            ssh.stdin.write(b"%d\n%b" % (len(bundle) + missing, bundle))
            ssh.stdin.close() if missing else ssh.stdin.flush()
            return subprocess.CompletedProcess(
                command, ssh.wait(), ssh.stdout.read(), ssh.stderr.read()
            )


@contextmanager
def board_at(folder, name, config):
    (home := folder / f"home of {name}").mkdir()
    (tools := folder / f"{name}-bin").mkdir()
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    (tools / "loginctl").symlink_to(shutil.which("true"))
    (tools / "systemctl").write_text(
        f"#!{sys.executable}\n{Path(__file__).with_name('systemctl.py').read_text()}"
    )
    (tools / "systemctl").chmod(0o755)
    # The service refuses root, so root logs in as if it were an ordinary user.
    user = f"{program('unshare')} --user --map-user=1000 " if os.geteuid() == 0 else ""
    port, key = free_port(), folder / "key"
    if not key.exists():
        subprocess.run([program("ssh-keygen"), "-qN", "", "-t", "ed25519", "-f", key], check=True)
    (settings := folder / f"{name}.sshd").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
        "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n"
        f'SetEnv "HOME={home}" PATH={tools}:/usr/bin:/bin\n'
        f'ForceCommand {user}sh -c "$SSH_ORIGINAL_COMMAND"\n'
    )
    with config.open("a") as file:
        file.write(
            f"Host {name}\n HostName 127.0.0.1\n Port {port}\n User {getpass.getuser()}\n"
            f" IdentityFile {key}\n IdentitiesOnly yes\n BatchMode yes\n"
            f" UserKnownHostsFile {folder / 'known'}\n StrictHostKeyChecking yes\n"
        )
    with (folder / "known").open("a") as file:
        file.write(f"[127.0.0.1]:{port} {Path(f'{key}.pub').read_text()}")
    with running(program("sshd"), "-D", "-f", settings, "-E", folder / f"{name}.log"):
        wait_for(lambda: is_listening(port))
        yield Board(name, home, config, free_port())
    with suppress(OSError):
        os.kill(int((home / "service.pid").read_text()), signal.SIGKILL)
