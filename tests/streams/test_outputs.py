import csv
import socket
import threading
from dataclasses import fields
from pathlib import Path

import click
import pytest

import edgecls
from edgecls.cli import main
from edgecls.errors import OptionError
from edgecls.outputs import OUTPUTS, delivery
from edgecls.outputs.options import OutputOptions
from edgecls.preprocessing.unreadable import Unreadable
from edgecls.streams import Frame, Sighting
from processes import wait_for
from services import hook, served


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
    action = delivery.Delivery(
        "It", lambda record: (go.wait(), delivered.append(record["frame"])), 1
    )
    with pytest.raises(delivery.EdgeclsError, match="missed"), action:
        for frame in range(300):
            action(
                Sighting("-", Unreadable("x"), Frame(bytes, 0, True, index=frame), numbered=True)
            )
        go.set()
    assert delivered[-100:] == list(range(200, 300))


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_a_failure_and_gets_no_password(status, cli, model_file, flicker):
    with (
        hook(200) as (other, elsewhere),
        hook(status, Location=f"http://{other}/") as (host, calls),
    ):
        flags = ["--frames", 1, "--webhook", f"http://a:secret@{host}"]
        said = cli("predict", model_file, flicker, *flags).stderr
    assert (calls[0]["label"], elsewhere) == ("blue", [])
    assert f"it answered {status}" in said
    assert "secret" not in said


@pytest.mark.parametrize("name", ["predict", "serve", "deploy"])
def test_every_command_with_answers_takes_every_output(name):
    flags = {each.name for each in main.get_command(click.Context(main), name).params}
    assert flags >= {each.name for each in fields(OutputOptions)} >= OUTPUTS.keys() - {"text"}


def test_a_service_sends_its_cameras_changes_to_every_output(model_file, video, tmp_path):
    flags = ["--camera", video, "--on-change", f"echo $EDGECLS_LABEL >> {tmp_path}/log"]
    flags += ["--min-score", 0.4, "--changes", "--csv"]
    with (
        hook(204) as (host, calls),
        (tmp_path / "out.csv").open("w") as out,
        served(model_file, *flags, "--webhook", f"http://{host}/", stdout=out),
    ):
        wait_for(lambda: calls.count("POST") >= 4)
    expected = ["blue", "green", "red", "blue"]  # the video plays in a loop
    assert [each["label"] for each in calls[:8:2]] == expected
    assert (tmp_path / "log").read_text().split()[:4] == expected
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [row["label"] for row in rows][:4] == expected


def test_a_service_saves_what_it_is_unsure_of(model_file, video, tmp_path):
    with served(model_file, "--camera", video, "--min-score", 1, "--save", tmp_path):
        assert wait_for(lambda: list(tmp_path.glob("*/*.jpg")))[0].parent.name == "blue"


def test_a_services_outputs_need_a_camera(cli, model_file):
    assert "Add --camera" in cli("serve", model_file, "--webhook", "http://a", status=2).stderr


@pytest.mark.parametrize(
    "wrong", [{"min_score": 80}, {"fps": 0}, {"smooth": 0}, {"hold": float("nan")}], ids=str
)
def test_python_refuses_the_values_that_the_flags_do(wrong, model_file):
    said = f"{next(iter(wrong))} must be from"
    with pytest.raises(OptionError, match=said):
        next(edgecls.watch(edgecls.load(model_file), "clip.mjpeg", **wrong))
    with pytest.raises(OptionError, match=said):
        edgecls.serving.serve(model_file, **wrong)
