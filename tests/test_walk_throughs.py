"""The three walk-throughs, as they are written, from the first command to a running board.

Only the hosts are replaced: by an sshd, an RTSP server and Mosquitto. The board's camera is faked,
and training is shortened.
"""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import httpx
import pytest
from PIL import Image

import fake_picamera2
import garage
from labeller import flat_copy, follow_the_page, labelled, labels_on_disk
from manual import ROOT, blocks, commands, shorten_training
from processes import wait_for
from samples import distance
from servers import Mosquitto, RtspServer
from services import served
from sshd import board_at

pytestmark = pytest.mark.slow
CAMERA_USERS = """authInternalUsers:
- {user: any, permissions: [{action: publish}]}
- {user: admin, pass: "p@ss#word", permissions: [{action: read}]}
"""


@pytest.fixture
def board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    with board_at(folder, "pi", folder / "config") as board:
        (board.home / "from-apt").mkdir()
        shutil.copy(fake_picamera2.__file__, board.home / "from-apt/picamera2.py")
        yield board


@pytest.fixture
def follow(board, cli, tmp_path, monkeypatch, shallow_backbones):
    """For a page: a function that runs its next command, which must have the name that is given."""
    monkeypatch.chdir(tmp_path)
    shorten_training(monkeypatch)
    left = []

    def run(words):
        if words[0] == "deploy":
            words = [board.name if word == "pi@raspberrypi.local" else word for word in words]
            words += ["--ssh-config", board.config, "--port", board.port]
        return cli(*words).stdout

    def step(name, *more, by=run):
        assert left[0][0] == name
        return by([*left.pop(0), *more])

    def start(page):
        text = "".join(text for _, text in blocks(ROOT / "docs" / page, "sh"))
        left.extend(words for _, words, _ in commands(text))
        return step

    yield start
    assert left == []


def show(board, photo):
    Image.open(photo).save(partial := board.home / "next.png")
    partial.replace(board.home / "sight.png")


def test_sort_your_own_photos(follow, board, photos, photo, cli):
    step, truth = follow("first-model.md"), flat_copy(photos / "train", Path("photos"))
    shutil.copy(photo, "photo.jpg")
    with step("label", by=lambda words: labelled(*words[1:])) as page:
        page.wait_until_read()
        follow_the_page(page, truth, actions=1000)
    assert labels_on_disk(Path("photos")) == truth

    step("train")
    assert re.search(r"model.int8.tflite +ok", step("export"))
    assert step("predict").startswith("photo.jpg: green ")
    assert re.search(r"accuracy (9|10)\d", cli("evaluate", "runs/first", photos / "test").stdout)

    show(board, photos / "test/red/0.jpg")
    step("deploy")
    address, token = f"http://127.0.0.1:{board.port}", board.home / "deployed/main/token"
    assert httpx.get(f"{address}/camera").status_code == 401
    headers = {"Authorization": f"Bearer {token.read_text()}"}
    assert httpx.get(f"{address}/camera", headers=headers).json()["label"] == "red"

    shutil.copy(photo, board.home / "photo.jpg")
    ((_, on_the_pi),) = blocks(ROOT / "README.md", "console")
    script = on_the_pi.replace("$ ", "").replace("picamera", "picamera --frames 1")
    printed = subprocess.check_output(["ssh", "-F", board.config, board.name, script], text=True)
    assert re.findall(r": (\w+) ", printed) == ["green", "red"]


def test_a_door_in_home_assistant(follow, data, page, tmp_path):
    step, scene = follow("home-assistant.md"), Path("garage.toml")
    (_, first), (_, whole) = blocks(ROOT / "docs/home-assistant.md", "toml")
    camera = RtspServer(None, tmp_path, more=CAMERA_USERS)
    for name in "camera", "mqtt":
        Path(f"{name}-password").write_text("p@ss#word\n")
    views = {
        state: [*map(Image.open, sorted(data.glob(f"garage/door/train/{state}/*"))[::3])]
        for state in ("shut", "open")
    }
    showing = views["shut"][:1]
    broker = Mosquitto(tmp_path)
    hosts = {
        "192.168.1.20/stream2": camera.address.removeprefix("rtsp://"),
        "homeassistant.local": broker.address.removeprefix("mqtt://"),
    }
    first, whole = (re.sub("|".join(hosts), lambda m: hosts[m[0]], t) for t in (first, whole))

    scene.write_text(first)
    with garage.filming(camera, showing), step("serve", by=lambda w: served(*w[1:])) as site:
        scene.write_text(first + draw_the_door(page, site.url))
    page.close()
    for state, frames in views.items():
        showing[:] = frames[:1]
        with garage.filming(camera, showing):  # anew, so that no earlier frame is on its way
            assert step("capture", "--count", 5, "--fps", 10).endswith(f"{state}: 5 new photos\n")
    drawn, written = (tomllib.loads(t)["regions"]["door"] for t in (scene.read_text(), whole))
    assert drawn == written | {"crop": pytest.approx(written["crop"], abs=0.01)}

    # A stream's frames differ from run to run, so training takes the same view from the files.
    # Each photo must show that view, and not the grey that comes before a key frame.
    for state, frames in views.items():
        crops = [frame.crop(garage.box("door")) for frame in frames]
        for path in Path("door", state).iterdir():
            assert min(distance(Image.open(path).resize(c.size), c).mean() for c in crops) < 10
            path.unlink()
        for number, crop in enumerate(crops):
            crop.save(f"door/{state}/{number}.jpg", quality=95)
    step("train")
    step("export")
    with garage.filming(camera, showing), broker:
        assert re.search(r"#\d+ door: open ", step("predict", "--frames", 3))
        scene.write_text(whole)
        step("deploy")
        wait_for(lambda: broker.last("edgecls/garage/door/state") == "open")
        showing[:] = views["shut"][:1]
        wait_for(lambda: broker.last("edgecls/garage/door/state") == "shut")
        assert broker.payloads("edgecls/garage/door/state") == ["open", "shut"]
        entities = [topic.split("/")[1] for topic in broker.retained() if topic.endswith("/config")]
        assert sorted(entities) == ["image", "sensor", "sensor"]


def draw_the_door(page, address):
    """The lines that the service's page then shows."""
    page.goto(address)
    page.get_by_role("button", name="Draw a region").click()
    page.keyboard.type("door")
    page.locator("#picture").scroll_into_view_if_needed()
    view = page.locator("#picture").bounding_box()
    left, top, right, bottom = garage.box("door")
    for x, y, press in (left, top, page.mouse.down), (right, bottom, page.mouse.up):
        across, down = x / garage.SIZE[0], y / garage.SIZE[1]
        page.mouse.move(view["x"] + across * view["width"], view["y"] + down * view["height"])
        press()
    return page.locator("#lines").input_value()


def test_find_defects_from_good_parts(follow, board, parts):
    step = follow("first-detector.md")
    shutil.copytree(parts, "parts", ignore=shutil.ignore_patterns("ground_truth"))
    Image.open(parts / "test/hole/0.png").save("part.jpg", quality=95)
    (logger := board.home.parent / "pi-bin/logger").write_text('#!/bin/sh\necho "$1" >> ~/log\n')
    logger.chmod(0o755)

    step("train")
    step("export")
    assert step("predict").startswith("part.jpg: anomaly ")
    assert len([*Path("maps").iterdir()]) == 1
    assert "detected 100.0% of 12 defective images" in step("evaluate")

    (log := board.home / "log").touch()
    show(board, parts / "test/good/0.png")
    step("deploy")
    wait_for(lambda: log.read_text() == "part: normal\n")
    show(board, parts / "test/hole/0.png")
    wait_for(lambda: log.read_text() == "part: normal\npart: anomaly\n")
