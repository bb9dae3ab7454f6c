"""The steps that run on a board, as a bundle's `__main__`, with only the standard library.

    ~/deployed/NAME/envs/ID/       a virtual environment, which releases share
    ~/deployed/NAME/releases/N/    a model or a scene, samples/, job.json, and the links env and
                                   previous
    ~/deployed/NAME/current        a link to one release

A release is a model, its options and its environment, which come and go together.
Nothing in use is touched until `current` is replaced, which is one rename. So a deploy that is cut
off earlier changes nothing, and the next one clears away what it left.
"""

import fcntl
import getpass
import hashlib
import json
import os
import secrets
import select
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

Job = dict[str, Any]

KEPT_RELEASES = 3
SETUP = ("environment", "service", "loading", "file")  # what a running service cannot change
INSTALL = (  # PyPA's installer, from its own wheel
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    "runpy.run_module('installer', run_name='__main__')"
)
UNIT = """\
[Unit]
Description=edgecls: {name}
StartLimitIntervalSec=0

[Service]
ExecStart="%h/deployed/{name}/current/env/bin/python" -I -m {module} {name}
Restart=always
RestartSec=2
WatchdogSec={watchdog}
TimeoutStopSec=20
LimitCORE=0
NoNewPrivileges=yes
UMask=0077

[Install]
WantedBy=default.target
"""


class StepError(Exception):
    pass


def main(bundle: zipfile.ZipFile) -> None:
    job = json.loads(bundle.read("job.json"))
    root = Path.home().resolve() / "deployed" / job["name"]
    os.umask(0o077)
    root.mkdir(parents=True, exist_ok=True)
    with (root / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise StepError("Another deploy is under way on this board") from error
        old = linked(root / "current")
        tidy(root)
        try:
            new = prepare(bundle, job, root, old) if "model" in job else earlier(old)
            switch(root, old, new, job["health_seconds"])
        finally:
            tidy(root)


def prepare(bundle: zipfile.ZipFile, job: Job, root: Path, old: Path | None) -> Path:
    release = root / "releases" / str(time.time_ns())
    bundle.extractall(release, [n for n in bundle.namelist() if n != "__main__.py"])
    for name, digest in job["files"].items():
        if hashlib.sha256((release / name).read_bytes()).hexdigest() != digest:
            raise StepError("The model was damaged on its way here")
    environment = root / "envs" / job["environment"]
    if not (environment / "ready").exists():
        say("Installing the runtime")
        wheels = sorted(release.glob("wheels/*.whl"))
        if not wheels:
            raise StepError("The edgecls that was installed on the board is missing. Deploy again")
        # The system's NumPy and Picamera2 stay in view.
        run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", environment)
        (installer,) = release.glob("wheels/installer/*.whl")
        # Most modules are never imported, and the rest are compiled when they first are.
        flags = "--no-compile-bytecode", "--overwrite-existing"
        run(environment / "bin/python", "-I", "-c", INSTALL, installer, *flags, *wheels)
        os.sync()
        (environment / "ready").touch()
    shutil.rmtree(release / "wheels", ignore_errors=True)
    (release / "env").symlink_to(environment)
    # Deploying the very same again must not push the release before it out of reach.
    repeated = all(job_of(old).get(key) == job[key] for key in ("sha256", *SETUP))
    before = linked(old / "previous") if old and repeated else old
    if before:
        (release / "previous").symlink_to(before)
    say("Checking the samples, and timing the model")
    result = run(
        environment / "bin/python", "-I", "-m", "edgecls_devices.deployment.samples", release
    )
    say(result.strip(), sys.stdout)
    return release


def earlier(current: Path | None) -> Path:
    if not (release := current and linked(current / "previous")):
        raise StepError("There is no earlier model to return to")
    return release


def switch(root: Path, old: Path | None, new: Path, patience: float) -> None:
    say("Switching")
    os.sync()
    if globals().get("WATCHED") and select.select([0], [], [], 0)[0]:  # stdin has closed
        raise StepError("The deployment was cancelled")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # from here on, finish even if the link drops
    try:
        activate(root, old, new, patience)
    except (StepError, OSError) as error:
        say(f"{error}. Rolling back.")
        try:
            activate(root, new, old, patience)
        except StepError as also:  # a dead camera fails both
            say(f"The earlier release is back, but it does not work either. {also}.")
        raise StepError(f"{job_of(new)['model']} was not kept") from error
    job = job_of(new)
    say(f"Now in use: {job['model']}, as {root / 'current' / job.get('file', 'model')}", sys.stdout)
    if (service := job["service"]) and service["needs_token"]:
        say(f"Its page is on port {service['port']}, and the token is in {root / 'token'}.")
    elif service:
        say(f"Its page is on port {service['port']}, for the board only. See --listen.")


def activate(root: Path, old: Path | None, new: Path | None, patience: float) -> None:
    if new:
        (root / "next").symlink_to(new)
        (root / "next").replace(root / "current")
    else:
        (root / "current").unlink()
    os.sync()
    was, job = job_of(old), job_of(new)
    unit = Path.home() / ".config/systemd/user" / f"edgecls-{root.name}.service"
    if not (new and job["service"]):
        if unit.exists():
            with suppress(StepError):
                run("systemctl", "--user", "disable", "--now", unit.name)
            unit.unlink()
        return
    # A running service picks up a new model by itself, and drops no request.
    same = all(was.get(key) == job.get(key) for key in SETUP)
    if not (same and unit.exists() and call(job, "GET", "/healthz")):
        start_service(root, unit, job)
    check_health(root, new, patience)


def start_service(root: Path, unit: Path, job: Job) -> None:
    say(f"Starting {unit.name}")
    if job["service"]["needs_token"] and not (root / "token").exists():
        write(root / "token", secrets.token_urlsafe(24))
    unit.parent.mkdir(parents=True, exist_ok=True)
    # A release that is rolled back to may be one that feeds no watchdog.
    module, watchdog = "edgecls_devices.deployment.service", job.get("watchdog_seconds", 0)
    write(unit, UNIT.format(name=root.name, module=module, watchdog=watchdog))
    try:
        if not Path("/var/lib/systemd/linger", getpass.getuser()).exists():
            run("loginctl", "enable-linger")
    except StepError as error:
        raise StepError(
            "The service would stop at logout. Once, on the board, run: "
            "sudo loginctl enable-linger $USER"
        ) from error
    for words in ["daemon-reload"], ["enable", unit.name], ["restart", unit.name]:
        run("systemctl", "--user", *words)


def check_health(root: Path, release: Path, patience: float) -> None:
    job, deadline = job_of(release), time.monotonic() + patience
    token = (root / "token").read_text().strip() if job["service"]["needs_token"] else ""
    sample = (release / "samples/0.jpg").read_bytes()
    while not (
        call(job, "GET", "/healthz").items() >= {"status": "ok", "model": job["sha256"]}.items()
        and call(job, "POST", "/predict", sample, token).keys() & {"label", "regions"}
    ):
        if time.monotonic() > deadline:
            problem = call(job, "GET", "/camera", token=token) if job["service"]["camera"] else {}
            reason = f" {problem['error']}" if "error" in problem else ""
            raise StepError(
                f"The service failed its health check.{reason} On the board, see: "
                f"journalctl --user-unit edgecls-{root.name}"
            )
        time.sleep(0.2)
    for warning in call(job, "GET", "/camera", token=token).get("warnings", ()):
        say(f"Warning: {warning}")


def call(job: Job, method: str, path: str, body: bytes | None = None, token: str = "") -> Job:
    host = job["service"]["host"]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    connection = HTTPConnection(host, job["service"]["port"], timeout=5)
    try:
        connection.request(method, path, body, {"Authorization": f"Bearer {token}"})
        return dict(json.load(connection.getresponse()))
    except (OSError, HTTPException, ValueError, TypeError):
        return {}
    finally:
        connection.close()


def tidy(root: Path) -> None:
    """Remove all but the current release, those just before it, and their environments."""
    kept, release = set(), linked(root / "current")
    for _ in range(KEPT_RELEASES):
        if release:
            kept |= {release, linked(release / "env")}
            release = linked(release / "previous")
    (root / "next").unlink(missing_ok=True)
    for folder in [*root.glob("releases/*"), *root.glob("envs/*")]:
        if folder not in kept:
            (folder / "ready").unlink(missing_ok=True)
            shutil.rmtree(folder)


def linked(link: Path) -> Path | None:
    return link.resolve() if link.exists() else None


def job_of(release: Path | None) -> Job:
    return json.loads((release / "job.json").read_bytes()) if release else {}


def write(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text)
    partial.replace(path)


def run(*command: str | Path) -> str:
    environment = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    except FileNotFoundError as error:
        raise StepError(f"The board has no {command[0]}") from error
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2].rstrip(".")
        raise StepError(last_line or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


def say(message: str, file: Any = sys.stderr) -> None:
    """Before the switch, a dropped link ends the deploy here. After it, nobody need listen."""
    try:
        os.write(file.fileno(), f"{message}\n".encode(errors="replace"))
    except OSError:
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            raise


if __name__ == "__main__":
    try:
        with zipfile.ZipFile(sys.argv[0]) as opened:
            main(opened)
    except (StepError, OSError, zipfile.BadZipFile) as failure:
        sys.exit(f"{failure}.")
