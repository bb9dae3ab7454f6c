"""What a device can do, on emulated 64- and 32-bit boards. It must say what this machine says."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from PIL import Image

import fake_picamera2
from edgecls_devices import find_profile
from edgecls_devices.emulation import prepare
from processes import wait_for
from servers import Mosquitto
from services import hook, served

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("EDGECLS_EMULATE" not in os.environ, reason="needs EDGECLS_EMULATE"),
]
STORED = Path(__file__).parents[1] / "stored/format-3"
SCENE = """
[regions.colour]
model = "classification"
[regions.corner]
model = "classification"
crop = [0, 0, 0.1, 0.1]
[regions.part]
model = "anomaly"
"""
# One process runs them all, since an emulated one takes seconds to start.
COMMANDS = """
import contextlib, io, json, sys
from edgecls.cli import main

printed = {}
for name, line in json.loads(sys.argv[1]).items():
    with contextlib.redirect_stdout(io.StringIO()) as text:
        main(line.split(), standalone_mode=False)
    printed[name] = text.getvalue()
print(json.dumps(printed))
"""


# The extras are plain Python, so the boards borrow this machine's.
EXTRAS = [
    "anyio",
    "h11",
    "idna",
    "paho",
    "prometheus_client",
    "python_multipart",
    "starlette",
    "uvicorn",
]


@pytest.fixture
def home(tmp_path):
    home = shutil.copytree(STORED, tmp_path / "home")
    (home / "yard.toml").write_text(SCENE)
    return home


@pytest.fixture(params=["pi4", "pi-32bit"])
def board(request, home, tmp_path):
    """The command for its Python, and the options to run that with."""
    for name in EXTRAS:
        (tmp_path / name).symlink_to(find_spec(name).submodule_search_locations[0])
    emulator = prepare(find_profile(request.param))
    paths = os.pathsep.join([emulator.environment["PYTHONPATH"], str(tmp_path)])
    environment = emulator.environment | {"PYTHONPATH": paths, "HOME": str(home)}
    return emulator.python, {"env": environment, "cwd": home}


def test_a_scene_is_served_from_the_camera_module_on_a_board(board, home, tmp_path):
    python, options = board
    shutil.copy(fake_picamera2.__file__, tmp_path / "picamera2.py")
    Image.open(home / "green.jpg").save(home / "sight.png")
    flags = "--camera", "picamera", "--hold", 0
    with served("yard.toml", *flags, program=python("-m", "edgecls"), **options) as service:
        wait_for(lambda: service.get("/healthz").status_code == 200)
        watched = wait_for(lambda: service.get("/camera").json().get("regions"))
        posted = service.post("/predict", files={"f": (home / "good.png").read_bytes()})
    assert [each["label"] for each in watched] == ["green", None, "anomaly"]
    assert [each["label"] for each in posted.json()["regions"]] == [None, None, "normal"]


def test_two_stages_rejection_defects_scenes_and_outputs_work_on_a_board(board, home, tmp_path):
    (home / "clip.mjpeg").write_bytes(3 * (home / "green.jpg").read_bytes())
    for label, name in ("green", "green.jpg"), ("part", "good.png"):
        (home / "photos" / label).mkdir(parents=True)
        shutil.copy(home / name, home / "photos" / label)
    (python, options), photos = board, "green.jpg good.png hole.png --json"

    with Mosquitto(tmp_path) as broker, hook(204) as (host, calls):
        outputs = f"--mqtt {broker.address} --mqtt-name pi --webhook http://{host} --save kept"
        lines = {
            "stages": f"predict classification {photos}",
            "defects": f"predict anomaly {photos} --heatmaps maps",
            "scene": f"predict yard.toml clip.mjpeg --json --hold 0 --changes {outputs}",
            "comparison": "evaluate classification photos --against classification --json",
            "features": "encode classification green.jpg",
        }
        words = python("-c", COMMANDS, json.dumps(lines))
        printed = json.loads(subprocess.check_output(words, **options))
        wait_for(lambda: broker.last("edgecls/pi/colour/state") == "green")
    labels = {
        name: [json.loads(line)["label"] for line in printed[name].splitlines()]
        for name in ("stages", "defects", "scene")
    }
    assert labels == {
        "stages": ["green", None, None],
        "defects": ["anomaly", "normal", "anomaly"],
        "scene": ["green", None, "anomaly"],
    }
    assert [call["region"] for call in calls if call != "POST"] == ["colour", "corner", "part"]
    assert (len([*home.glob("maps/*")]), len([*home.glob("kept/*/*/*.jpg")])) == (3, 2)
    scores = json.loads(printed["comparison"])
    assert (scores["accuracy"], scores["unknown"]["rejected"]) == (1, 1)
    assert scores["comparison"]["change"] == 0
    here = [sys.executable, "-m", "edgecls", *lines["features"].split()]
    features, expected = (
        [*map(float, text.splitlines()[1].split(",")[2:])]
        for text in (printed["features"], subprocess.check_output(here, cwd=home, text=True))
    )
    assert features == pytest.approx(expected, abs=0.1 * max(expected))
