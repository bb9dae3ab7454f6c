"""The service among its real neighbours: Home Assistant, and a booted systemd.

PYTHONPATH=tests python benchmarks/hosts.py [--out FOLDER] [CASE ...]

`home_assistant` installs it into --out, and needs Mosquitto. `systemd` installs Debian there and
boots it in a container, so it needs root, debootstrap and systemd-nspawn.
"""

import hashlib
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from edgecls_devices.deployment import deploy, roll_back
from harness import print_header, print_row, run_cases
from processes import free_port, is_listening, running, wait_for
from servers import Mosquitto
from services import served

STORED = Path(__file__).parents[1] / "tests/stored"
MODEL, OTHER = (STORED / f"format-{n}/export/model.int8.tflite" for n in (2, 1))
GREEN = STORED / "format-2/green.jpg"


def check(what, condition, seconds=120):
    start = time.monotonic()

    def holds():
        with suppress(httpx.HTTPError, KeyError):
            return condition() or time.sleep(0.2)

    wait_for(holds, seconds)
    print_row(what, f"{time.monotonic() - start:.0f}")


@contextmanager
def logged_in(environment, folder, port, token):
    """A running Home Assistant's REST API. `token` is a list that keeps one between starts."""
    command = environment / "bin/hass", "--config", folder, "--log-no-color"
    address = f"http://127.0.0.1:{port}/"
    with (
        (folder / "log").open("a") as log,
        running(*command, stdout=log, stderr=log) as process,
        httpx.Client(base_url=address, timeout=300) as api,
    ):
        wait_for(lambda: is_listening(port), 600)
        if not token:
            wait_for(lambda: api.get("api/onboarding").is_success or time.sleep(1), 600)
            owner = dict.fromkeys(["name", "username", "password"], "benchmark")
            made = api.post(
                "api/onboarding/users", json=owner | {"client_id": address, "language": "en"}
            )
            grant = {"grant_type": "authorization_code", "code": made.json()["auth_code"]}
            token.append(
                api.post("auth/token", data=grant | {"client_id": address}).json()["access_token"]
            )
        api.headers["Authorization"] = f"Bearer {token[0]}"
        wait_for(lambda: '"RUNNING"' in api.get("api/config").text or time.sleep(1), 600)
        yield api
        process.terminate()
        process.wait(60)


def home_assistant(out):
    environment, uv = out / "home-assistant", [sys.executable, "-m", "uv", "--quiet"]
    if not (environment / "bin/hass").exists():
        subprocess.run([*uv, "venv", "--clear", environment], check=True)
        subprocess.run(
            [*uv, "pip", "install", "--python", environment, "homeassistant"], check=True
        )
    (folder := out / f"house-{(port := free_port())}").mkdir()
    settings = f"http:\n  server_host: 127.0.0.1\n  server_port: {port}\napi:\nconfig:\n"
    (folder / "configuration.yaml").write_text(settings)
    (folder / "camera.mjpeg").write_bytes(GREEN.read_bytes() * 30)
    scene, token = folder / "garage.toml", []

    def write_scene(**regions):
        lines = f"camera = 'camera.mjpeg'\nmqtt = '{broker.address}'\nmqtt_name = 'garage'\n"
        scene.write_text(lines + "".join(f"[regions.{n}]\n{keys}\n" for n, keys in regions.items()))

    def entities():
        return {each["entity_id"]: each for each in api.get("api/states").json()}

    def states():
        return {name: each["state"] for name, each in entities().items() if ".garage_" in name}

    print_header("In Home Assistant", "After seconds")
    door, odd = f"model = '{MODEL}'", f"model = '{STORED / 'format-2/autoencoder'}'"
    with Mosquitto(folder) as broker:
        write_scene(door=door, bin=f"{door}\nmin_score = 1")
        with served(scene) as service:
            with logged_in(environment, folder, port, token) as api:
                print_row(f"Version {api.get('api/config').json()['version']}", "")
                flow = api.post("api/config/config_entries/flow", json={"handler": "mqtt"}).json()
                step = f"api/config/config_entries/flow/{flow['flow_id']}"
                api.post(step, json={"next_step_id": "broker"})
                plain = {"other_settings": {"set_client_cert": False, "set_ca_cert": "off"}}
                done = api.post(step, json={"broker": "127.0.0.1", "port": broker.port} | plain)
                assert done.json().get("type") == "create_entry", done.text
                check("The door is green", lambda: states()["sensor.garage_door"] == "green")
                check(
                    "The unsure bin is unknown", lambda: states()["sensor.garage_bin"] == "unknown"
                )
                check("It has a score", lambda: float(states()["sensor.garage_door_score"]) > 0.3)
                picture = "api/image_proxy/image.garage_door_picture"
                check("It has an image", lambda: api.get(picture).content.startswith(b"\xff\xd8"))
            with logged_in(environment, folder, port, token) as api:
                check("So it is after a restart", lambda: states()["sensor.garage_door"] == "green")
                write_scene(door=odd)
                check("New labels", lambda: states()["sensor.garage_door"] in ("normal", "anomaly"))
                check("The removed bin is gone", lambda: len(states()) == 3)
                service.process.kill()
                check("Killed: all unavailable", lambda: set(states().values()) == {"unavailable"})
    # A removed region's topics are emptied before its entities have quite stopped listening.
    log = [n for n in (folder / "log").read_text().splitlines() if "components.mqtt" in n]
    assert all("bin/state', got ''" in n or n.endswith("Erroneous JSON: ") for n in log), log


def debian(root, port, key):
    """With an ordinary user, and an SSH server on loopback."""
    if not (root / "home/pi").exists():
        listing = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Release: bookworm"]
        mirror = subprocess.check_output(listing, text=True).split()[0]
        packages = "--include=systemd-sysv,dbus,libpam-systemd,openssh-server,python3,libstdc++6"
        install = ["debootstrap", "--variant=minbase", packages, "bookworm", root, mirror]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["chroot", root, "useradd", "-m", "-p", "*", "pi"], check=True)
    (root / "etc/ssh/key.pub").write_bytes(Path(f"{key}.pub").read_bytes())
    settings = f"ListenAddress 127.0.0.1:{port}\nAuthorizedKeysFile /etc/ssh/key.pub\n"
    (root / "etc/ssh/sshd_config.d/board.conf").write_text(settings)
    (root / "var/lib/systemd/linger").mkdir(exist_ok=True)
    (root / "var/lib/systemd/linger/pi").touch()


@contextmanager
def booted(root, port):
    command = "systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--console=passive", "-qD"
    with running(*command, root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as container:
        try:
            wait_for(lambda: is_listening(port))
            yield
        finally:
            container.send_signal(signal.SIGTERM)
            container.wait(60)


def systemd(out):
    root, key, config = out / "debian", out / "key", out / "ssh-config"
    ssh_port, port = free_port(), free_port()
    if not key.exists():
        subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", key], check=True)
    debian(root, ssh_port, key)
    config.write_text(
        f"Host pi\n HostName 127.0.0.1\n Port {ssh_port}\n User pi\n IdentityFile {key}\n"
        f" UserKnownHostsFile {out / 'known-hosts'}\n StrictHostKeyChecking accept-new\n"
    )

    def there(command):
        return subprocess.check_output(["ssh", "-F", config, "pi", command], text=True).strip()

    def process():
        return there("systemctl --user show edgecls-main --value -p MainPID")

    def serves(model):
        health = httpx.get(f"http://127.0.0.1:{port}/healthz", timeout=1).json()
        return health["model"] == hashlib.sha256(model.read_bytes()).hexdigest()

    print_header("Under systemd", "After seconds")
    with booted(root, ssh_port):
        check("It boots", lambda: subprocess.call(["ssh", "-qF", config, "pi", "true"]) == 0)
        print_row(there("systemctl --version").partition("\n")[0], "")
        deploy(MODEL, "pi", config, service=True, port=port)
    with booted(root, ssh_port):
        check("It starts at boot, with nobody logged in", lambda: serves(MODEL))
        for what, sent in ("It is back after a kill", "KILL"), ("The watchdog ends a hang", "STOP"):
            there(f"kill -{sent} {process()}")
            check(what, lambda: serves(MODEL))
        before = process()
        time.sleep(70)
        check("The watchdog leaves a healthy one alone", lambda: process() == before, 1)
        deploy(OTHER, "pi", config, min_score=0.1)
        check("A new release", lambda: serves(OTHER) and process() != before, 1)
        roll_back("pi", config)
        check("Its rollback", lambda: serves(MODEL), 1)


if __name__ == "__main__":
    run_cases(__doc__, home_assistant, systemd)
