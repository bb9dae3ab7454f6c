import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from edgecls.outputs import delivery
from processes import wait_for


@contextmanager
def hook(status, **headers):
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def do_GET(self):
            calls.append(self.command)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", calls
        finally:
            server.shutdown()


@pytest.fixture
def flicker(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.mjpeg").write_bytes((frames[0] + frames[-1]) * 200)
    return "a.mjpeg"


def test_every_change_of_a_recording_runs_its_command(cli, model_file, flicker):
    cli("predict", model_file, flicker, "--on-change", "sleep 0.002; echo $EDGECLS_LABEL >> log")
    assert Path("log").read_text().split() == ["blue", "red"] * 200


def test_what_a_slow_command_started_ends_with_it(cli, model_file, flicker, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.3)
    command = "sleep 60 & echo $! > child; wait"
    cli("predict", model_file, flicker, "--frames", 1, "--on-change", command)
    child = Path("/proc", Path("child").read_text().strip(), "cmdline")
    wait_for(lambda: not child.exists() or not child.read_bytes(), seconds=5)


def test_a_dead_webhook_holds_up_neither_the_exit_nor_the_command(
    cli, model_file, flicker, monkeypatch
):
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        flags = ["--webhook", address, "--on-change", "echo >> log"]
        assert "missed 398 changes" in cli("predict", model_file, flicker, *flags, status=1).stderr
    assert len(Path("log").read_text()) == 400


def test_a_camera_never_waits_for_a_slow_action(caplog):
    go, delivered = threading.Event(), []
    action = delivery.Action("It", lambda record: (go.wait(), delivered.append(record["frame"])))
    with pytest.raises(delivery.EdgeclsError, match="missed"), action:
        for frame in range(300):
            action({"frame": frame}, live=True)
        go.set()
    assert delivered[-100:] == list(range(200, 300))


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_a_failure_and_gets_no_password(status, cli, model_file, flicker, caplog):
    with (
        hook(200) as (other, elsewhere),
        hook(status, Location=f"http://{other}/") as (host, calls),
    ):
        cli("predict", model_file, flicker, "--frames", 1, "--webhook", f"http://a:secret@{host}")
    assert (calls[0]["label"], elsewhere) == ("blue", [])
    assert f"it answered {status}" in caplog.text
    assert "secret" not in caplog.text
