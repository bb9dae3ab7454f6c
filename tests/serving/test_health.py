"""The service on a bad day: a dead camera, silent clients, and pictures too large for the board."""

import os
import resource
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image

import edgecls
from edgecls.serving import Service, camera
from edgecls.serving.current import CurrentModel
from processes import free_port, running, wait_for
from samples import COLOURS, encoded
from services import figure, served


def assert_unhealthy(service):
    wait_for(lambda: service.get("/healthz").status_code == 503)
    answer = service.get("/camera")
    assert (answer.status_code, list(answer.json())) == (503, ["error"])
    assert figure(service, "edgecls_camera_up") == 0
    return answer.json()["error"]


def test_a_camera_that_never_opens_is_unhealthy(model_file):
    address = f"http://me:secret@127.0.0.1:{free_port()}/"
    with served(model_file, "--camera", address) as service:
        wait_for(lambda: "refused" in assert_unhealthy(service))
    assert "secret" not in "".join(service.log)


def test_a_camera_that_dies_loses_its_label(model_file, faults, photo):
    esp32 = sys.executable, faults / "cameras/esp32_camera.py", photo
    with running(*esp32, stdout=subprocess.PIPE, text=True) as server:
        address = server.stdout.readline().strip() + "/before"
        with served(model_file, "--camera", address) as service:
            wait_for(lambda: service.get("/healthz").status_code == 200)
            assert service.get("/camera").json()["label"] == "green"
            assert figure(service, "edgecls_camera_up") == 1
            server.kill()
            assert "Lost" in assert_unhealthy(service)


@pytest.mark.slow
def test_a_pipe_that_falls_silent_is_unhealthy_until_it_speaks_again(model_file, photo):
    with served(model_file, "--camera", "-", stdin=subprocess.PIPE) as service:
        for _ in range(2):
            service.process.stdin.buffer.write(photo.read_bytes() * 2)
            service.process.stdin.flush()
            wait_for(lambda: service.get("/healthz").status_code == 200)
            if _ == 0:
                assert "No frame has come for" in assert_unhealthy(service)


def test_the_camera_is_tried_again_after_any_error(model_file, photo, tmp_path, monkeypatch):
    failures, stop = [ZeroDivisionError()], threading.Event()

    def open_stream(*arguments, real=camera.open_stream):
        if failures:
            raise failures.pop()
        return real(*arguments)

    monkeypatch.setattr(camera, "open_stream", open_stream)
    monkeypatch.setattr(camera, "_RETRY_SECONDS", 0)
    (tmp_path / "a.mjpeg").write_bytes(photo.read_bytes() * 3)
    watcher = camera.Camera(
        str(tmp_path / "a.mjpeg"), CurrentModel(model_file, edgecls.load_scene), Service()
    )
    watcher.run(stop, lambda region, label, reason: label and stop.set())
    assert watcher.snapshot()["label"] == "green"


@pytest.mark.parametrize("hung", ["camera", "workers"])
def test_the_watchdog_is_fed_until_a_thread_hangs(hung, model_file, photo, tmp_path):
    (tmp_path / "a.mjpeg").write_bytes(photo.read_bytes() * 30)
    hanging = (
        "import edgecls.serving.app as a, edgecls.scene as s, edgecls.__main__ as m, os, time\n"
        "a._LONGEST_STEP, real = 1, s.Scene.predict\n"
        "s.Scene.predict = lambda *x: time.sleep(99 * os.path.exists('hang')) or real(*x)\nm.run()"
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path / "notify"))
        systemd.settimeout(1)
        env = os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "200000"}
        flags = ["--camera", "a.mjpeg"] if hung == "camera" else []
        program = [sys.executable, "-c", hanging]
        with served(model_file, *flags, program=program, env=env, cwd=tmp_path) as service:
            assert service.get("/healthz")
            assert {systemd.recv(99) for _ in range(3)} == {b"WATCHDOG=1"}
            (tmp_path / "hang").touch()
            if hung == "workers":
                assert not answers(service, photo)
            with pytest.raises(TimeoutError):
                for _ in range(400):
                    systemd.recv(99)
            service.process.kill()


def limited(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


@pytest.mark.slow
def test_silent_connections_neither_block_the_service_nor_stay(model_file, photo):
    few_files = limited(resource.RLIMIT_NOFILE, 128)
    with served(model_file, preexec_fn=few_files) as service, ExitStack() as stack:
        address = "127.0.0.1", service.port
        silent = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(140)]
        silent[-1].sendall(b"POST /predict HTTP/1.1\r\nHo")
        wait_for(lambda: answers(service, photo), seconds=5)
        for each in silent:
            with pytest.raises(ConnectionError):
                each.recv(1) or each.sendall(bytes(1 << 24))


def answers(service, photo):
    try:
        return service.post("/predict", content=photo.read_bytes(), timeout=2).status_code == 200
    except Exception:
        return False


FOUR_CORES = (
    "import edgecls.system.parallel as p; p.core_count = lambda: 4; import edgecls.__main__ as m"
)


@pytest.mark.slow
def test_large_pictures_of_every_format_fit_a_512_mb_board(model_file, faults, data):
    red = Image.new("RGB", (8000, 6000), COLOURS["red"])
    half = red.resize((6000, 4000))
    phone_photo = encoded(red, "JPEG")
    pictures = [
        *(path.read_bytes() for path in faults.glob("large/*")),
        (data / "formats/cameras/IMG_5195.HEIC").read_bytes(),
        encoded(red, "JPEG", progressive=True),
        encoded(red, "JPEG", progressive=True, subsampling=0),
        encoded(red.convert("CMYK"), "JPEG", progressive=True),
        encoded(Image.new("L", (20_000_000, 1)), "PNG"),
        encoded(Image.new("P", (13_000, 13_000)), "GIF", disposal=2, optimize=False),
        encoded(half, "PNG", compress_level=1),
        encoded(half, "TIFF", compression="tiff_adobe_deflate", strip_size=1 << 30),
        encoded(half, "WEBP", method=0),
        encoded(half, "AVIF", speed=10),
        encoded(Image.new("1", (15_000, 15_000)), "BMP"),
        encoded(red.resize((3600, 2700)), "PPM"),
    ]
    assert len(pictures) == 14
    # A board's own system takes a share, so the cap is a little under its 512 MB.
    board = {"preexec_fn": limited(resource.RLIMIT_DATA, 500_000_000)}
    program = [sys.executable, "-c", f"{FOUR_CORES}; m.run()"]
    with served(model_file, program=program, **board) as service, ThreadPoolExecutor(4) as pool:
        for picture in [*pictures, phone_photo]:
            for reply in pool.map(
                lambda body: service.post("/predict", content=body), [picture] * 4
            ):
                error = reply.json().get("error", "")
                assert not error or any(w in error for w in ("can spare", "limit", "queue"))
        assert reply.status_code == 200
        status = Path(f"/proc/{service.process.pid}/status").read_text()
        assert int(status.partition("VmHWM:")[2].split()[0]) < 400_000
