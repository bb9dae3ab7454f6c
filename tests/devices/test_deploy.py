"""Deploying to boards over SSH, and fetching what they have saved."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pytest

from edgecls.errors import EdgeclsError
from edgecls.modelfile.variants import store_ranking
from edgecls_devices.deployment import Deployment, deploying, write_bundle
from edgecls_devices.deployment.bundle import make_bundle
from edgecls_devices.deployment.environment import Environment, zipped
from processes import EDGECLS, free_port, program, running, wait_for
from samples import BOARD, write_channel_means
from servers import Mosquitto
from services import hook
from sshd import board_at

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards")
    with ExitStack() as stack:
        yield [stack.enter_context(board_at(folder, n, folder / "config")) for n in ("a", "b", "c")]


@pytest.fixture(scope="module")
def serving(boards, model_file):
    board = boards[0]
    deploying.deploy(model_file, board.name, board.config, service=True, port=board.port)
    return board


@pytest.fixture
def board(serving, model_file):
    yield serving
    assert serving.serves(model_file)
    assert serving.model() == model_file.read_bytes()


def test_the_unit_is_valid_and_the_runtime_is_the_boards_own(board, photo, tmp_path):
    (unit,) = board.home.glob(".config/systemd/user/*.service")
    places = {"HOME": str(board.home), "XDG_RUNTIME_DIR": str(tmp_path)}
    verify = [program("systemd-analyze"), "--user", "verify", unit]
    result = subprocess.run(verify, env=places, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    current = board.home / "deployed/main/current"
    there = [current / "env/bin/edgecls", "predict", current / "model", photo]
    assert b": green " in subprocess.check_output(there, env={})


def test_a_new_model_takes_over_without_a_restart_and_rolls_back(
    board, cli, other_model_file, photos, tmp_path, capfd, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    odd = shutil.copy(other_model_file, "$(touch hacked); 'é' `touch hacked`.tflite")
    process = (board.home / "service.pid").read_text()
    cli("deploy", odd, board.name, "--ssh-config", board.config, "--samples", photos / "test")
    assert board.serves(other_model_file)
    assert "17 sample images get the expected predictions" in capfd.readouterr().out
    cli("deploy", odd, board.name, "--ssh-config", board.config)
    cli("deploy", board.name, "--rollback", "--ssh-config", board.config)
    assert (board.home / "service.pid").read_text() == process
    assert not [
        *tmp_path.glob("hacked"),
        *board.home.parent.glob("*/hacked"),
        *Path.home().glob("hacked"),
    ]
    cli("deploy", board.name, "--rollback", "--ssh-config", board.config, status=1)


@pytest.mark.parametrize("host", ["-oProxyCommand=id", "a;id", "$(id)@a", "a b", "a\n", "me@-a"])
def test_an_odd_host_never_reaches_ssh(host, cli, model_file, monkeypatch):
    monkeypatch.setattr(subprocess, "run", None)
    assert "is not a host" in cli("deploy", "--", model_file, host, status=2).stderr


def test_an_unknown_host_key_is_refused(board, model_file, tmp_path):
    (config := tmp_path / "config").write_text(board.config.read_text().replace("/known", "/none"))
    with pytest.raises(EdgeclsError, match="connection to a failed"):
        deploying.deploy(model_file, board.name, config)


def test_damage_or_wrong_answers_leave_the_old_model(board, cli, other_model_file, tmp_path):
    (tmp_path / "cut.tflite").write_bytes(other_model_file.read_bytes()[:-9])
    cli("deploy", tmp_path / "cut.tflite", board.name, "--ssh-config", board.config, status=1)
    bundle = make_bundle(other_model_file, board.facts(), Deployment())
    assert b"cut short" in board.send(bundle[:-9], missing=9).stderr
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert b"damaged on its way" in board.send(zipped(files | {"model": files["model"][1:]})).stderr
    stored = np.load(io.BytesIO(files["samples/expected.npz"]))
    np.savez(wrong := io.BytesIO(), pixels=stored["pixels"], scores=stored["scores"] + 0.3)
    result = board.send(zipped(files | {"samples/expected.npz": wrong.getvalue()}))
    assert b"gets a different prediction" in result.stderr


def test_a_failed_health_check_rolls_back_by_itself(board, other_model_file, capfd):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        with pytest.raises(EdgeclsError, match="failed on a"):
            port = taken.getsockname()[1]
            deploying.deploy(
                other_model_file, board.name, board.config, port=port, health_seconds=5
            )
    assert "failed its health check" in capfd.readouterr().err


@pytest.mark.parametrize("step", ["Installing", "Checking", "Switching"])
def test_a_deploy_that_is_killed_leaves_the_old_model(step, board, other_model_file, tmp_path):
    """The board's process dies as it announces the step. The ONNX file needs a new runtime."""
    model = other_model_file.with_suffix(".onnx") if step == "Installing" else other_model_file
    with zipfile.ZipFile(io.BytesIO(make_bundle(model, board.facts(), Deployment()))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    dying = (
        "import os, threading\nwrite = os.write\n"
        f"def die(file, text):\n    if text.startswith(b'{step}'):\n"
        f"        threading.Timer({0.5 * (step != 'Switching')}, os.killpg, [0, 9]).start()\n"
        f"        threading.Event().wait({5 * (step == 'Switching')})\n"
        "    return write(file, text)\nos.write = die\n"
    )
    result = board.send(zipped(files | {"__main__.py": dying.encode() + files["__main__.py"]}))
    assert (result.returncode != 0, b"Now in use" in result.stdout) == (True, False)


def test_a_service_delivers_and_a_rollback_restores_options_and_runtime(
    board, other_model_file, faults, photo, cli
):
    before = board.job()
    esp32 = sys.executable, faults / "cameras/esp32_camera.py", photo
    with running(*esp32, stdout=subprocess.PIPE, text=True) as server, hook(204) as (host, calls):
        camera = server.stdout.readline().strip() + "/before"
        flags = ["--camera", camera, "--webhook", f"http://{host}", "--smooth", 3, "--fps", 5]
        cli("deploy", other_model_file, board.name, "--ssh-config", board.config, *flags)
        assert wait_for(lambda: calls)[0]["label"] == "green"
        assert httpx.get(f"http://127.0.0.1:{board.port}/camera").json()["label"] == "green"
        assert board.job()["environment"] != before["environment"]
        deploying.roll_back(board.name, board.config)
    assert board.job() == before


def test_a_scene_is_deployed_swapped_and_rolled_back(
    board, model_file, other_model_file, faults, photo, tmp_path, monkeypatch
):
    def deploy(model, **options):
        regions = f"[regions.'a \"b\"']\nmodel = '{model}'\ncrop = [0, 0, 60, 60]\n"
        regions += f"[regions.all]\nmodel = '{model_file}'\n"
        lines = f"camera = 'env:CAMERA'\nmqtt = '{broker.address}'\nmqtt_name = 'pi'\n{regions}"
        (scene := tmp_path / "yard.toml").write_text(lines)
        deploying.deploy(scene, board.name, board.config, **options)
        return (board.home / "service.pid").read_text()

    esp32 = sys.executable, faults / "cameras/esp32_camera.py", photo
    with (
        running(*esp32, stdout=subprocess.PIPE, text=True) as server,
        Mosquitto(tmp_path) as broker,
    ):
        monkeypatch.setenv("CAMERA", server.stdout.readline().strip() + "/before")
        process = deploy(model_file)
        wait_for(lambda: broker.last("edgecls/pi/all/state") == "green")
        with pytest.raises(EdgeclsError, match='a "b": Its labels differ'):
            deploy(ROOT / "tests/stored/format-2/autoencoder")
        first = board.job()["sha256"]
        assert deploy(other_model_file) == process
        assert board.job()["sha256"] != first
        assert broker.payloads("edgecls/pi/all/state") == ["green"]
        for _ in range(2):
            deploying.roll_back(board.name, board.config)


def test_a_board_of_0_2_0_takes_a_new_deploy_and_rolls_back(
    boards, model_file, other_model_file, tmp_path
):
    board, packages = boards[2], ["runtime", "devices"]
    released = subprocess.check_output([program("git"), "archive", "34ffc13", *packages], cwd=ROOT)
    subprocess.run(["tar", "-xC", tmp_path], input=released, check=True)
    old = os.environ | {"PYTHONPATH": os.pathsep.join(str(tmp_path / name) for name in packages)}
    words = [model_file, board.name, "--ssh-config", board.config, "--port", board.port]
    subprocess.run([*EDGECLS, "deploy", *map(str, words)], env=old, check=True)
    before = board.job()
    assert board.facts()["releases"]["main"]["labels"] == ["blue", "green", "red"]
    deploying.deploy(other_model_file, board.name, board.config, min_score=0.5)
    assert board.serves(other_model_file)
    assert board.job()["environment"] != before["environment"]
    deploying.roll_back(board.name, board.config)
    assert (board.serves(model_file), board.job()) == (True, before)


def test_a_dead_camera_fails_the_deploy(board, other_model_file, capfd):
    camera = f"http://me:secret@127.0.0.1:{free_port()}/"
    with pytest.raises(EdgeclsError, match="failed on a"):
        deploying.deploy(
            other_model_file, board.name, board.config, camera=camera, health_seconds=6
        )
    printed = capfd.readouterr().err
    assert ("Connection refused" in printed, "secret" in printed) == (True, False)


def test_a_threshold_is_kept_and_a_rollback_undoes_just_one_deploy(boards, cli, model_file):
    board, model = boards[1], ROOT / "tests/stored/format-2/autoencoder"
    thresholds = []
    for words in [
        [model, board.name, "--threshold", 5, "--new-labels"],
        [model, board.name],
        [model, board.name, "--reset"],
        [board.name, "--rollback"],
    ]:
        cli("deploy", *words, "--ssh-config", board.config)
        thresholds.append(board.job()["loading"].get("threshold"))
    assert thresholds == [5, 5, None, 5]
    cli("deploy", model_file, board.name, "--new-labels", "--ssh-config", board.config)


def test_other_labels_stop_a_deploy_unless_it_is_told(board, tmp_path):
    theirs = write_channel_means(tmp_path / "theirs.onnx", [1, 3, 8, 8])
    facts, bundle = board.facts(), tmp_path / "bundle.pyz"

    def write(*labels, **options):
        write_bundle(
            theirs, facts, bundle, loading={"labels": labels, "normalize": "none"}, **options
        )

    with pytest.raises(EdgeclsError, match=r"adds pink and drops blue\..*--new-labels"):
        write("red", "green", "pink")
    assert not bundle.exists()
    write("red", "green", "blue")
    write("red", "green", "pink", new_labels=True)
    assert json.loads(zipfile.ZipFile(bundle).read("job.json"))["labels"][-1] == "pink"


def test_a_scene_and_a_lone_model_do_not_replace_each_other_unasked(model_file, tmp_path, caplog):
    (scene := tmp_path / "yard.toml").write_text(f"[regions.lamp]\nmodel = '{model_file}'\n")
    kept = {"host": "0.0.0.0", "mqtt": "mqtt://me:secret@hub", "camera": "picamera"}
    for model, there in (
        (model_file, {"labels": None, "regions": {"door": ["open", "shut"]}}),
        (scene, {"labels": ["open", "shut"], "regions": {}}),
    ):
        facts = BOARD | {"releases": {"main": there | {"flags": kept}}}
        with pytest.raises(EdgeclsError, match=r"drops open, shut\..*--new-labels.*--name"):
            write_bundle(model, facts, tmp_path / "bundle.pyz")
    assert "Keeping the last deploy's --listen, --mqtt, --camera." in caplog.text
    assert "secret" not in caplog.text


def test_a_deploy_that_is_stopped_here_does_not_go_on_there(board, other_model_file):
    command = [*EDGECLS, "deploy", other_model_file, board.name, "--ssh-config", board.config]
    with running(*command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Checking"))
        process.terminate()
        assert "was cancelled" in process.stderr.read()


def test_a_folder_is_the_same_file_to_evaluate_and_to_deploy(
    board, stored_export, photos, cli, tmp_path, caplog
):
    folder = shutil.copytree(stored_export, tmp_path / "export")
    store_ranking(folder, [("model.int8.onnx", "onnxruntime", 1, 1e-9)])
    evaluated = Path(json.loads(cli("evaluate", folder, photos, "--json").stdout)["model"])
    write_bundle(folder, board.facts(), bundle := tmp_path / "bundle.pyz")
    assert zipfile.ZipFile(bundle).read("model") == evaluated.read_bytes()
    assert str(evaluated) in caplog.text
    assert bundle.stat().st_mode & 0o777 == 0o600


def test_the_playbook_updates_three_boards_and_stops_at_a_failure(
    boards, board, model_file, other_model_file, tmp_path
):
    def play(model):
        command = [program("ansible-playbook"), "-i", "a,b,c", ROOT / "devices/deploy.yml"]
        variables = {"model": str(model), "batches": 1, "ansible_ssh_args": f"-F {board.config}"}
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "ANSIBLE_HOME": str(tmp_path),
            "ANSIBLE_REMOTE_TMP": str(tmp_path / "remote"),
            "ANSIBLE_PIPELINING": "1",
            "ANSIBLE_SSH_TRANSFER_METHOD": "piped",
            "LC_ALL": "C.UTF-8",
        }
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run([*command, "-e", json.dumps(variables)], env=environment, **options)

    result = play(other_model_file)
    assert [each.model() for each in boards] == [other_model_file.read_bytes()] * 3, result.stdout
    assert board.serves(other_model_file)
    shutil.rmtree(releases := boards[1].home / "deployed/main/releases")
    releases.touch()
    assert play(model_file).returncode
    assert boards[2].model() == other_model_file.read_bytes()


@pytest.mark.parametrize(
    ("machine", "engine"), [("aarch64", "ai_edge_litert"), ("armv7l", "tflite_runtime")]
)
def test_a_pi_gets_arm_wheels_and_keeps_its_own_numpy(machine, engine):
    versions = {"numpy": "1.24.2", "pillow": "9.4.0"}
    facts = {"machine": machine, "python": "3.11", "libc": ["glibc", "2.36"], "versions": versions}
    names = Environment.of(facts, ["serve"]).wheels()
    assert all(machine in name or name.endswith("-any.whl") for name in names)
    packages = {name.partition("-")[0] for name in names}
    assert {
        "edgecls",
        engine,
        "pic_scale",
        "starlette",
        "anyio",
        "soupsieve",
        "installer/installer",
    } <= packages
    assert not packages & versions.keys()


def test_saved_frames_are_fetched_once_and_left_on_the_board_unless_moved(board, cli, tmp_path):
    job, out = board.home / "deployed/other/current/job.json", tmp_path / "photos"
    fetch = ["fetch", board.name, "--ssh-config", board.config, "--name", "other", "--out", out]
    assert "fetch failed" in cli(*fetch, status=1).stderr
    job.parent.mkdir(parents=True)
    regions = {"door": [], "bin": []}
    job.write_text(json.dumps(board.job() | {"service": {"save": "kept"}, "regions": regions}))
    frames = {"door/open/$(a) 'b\n.jpg": b"1", "door/shut/c.jpg": b"2", "door/open/c.jpg": b"3"}
    for name, content in (frames | {"bin/full/d.jpg": b"4"}).items():
        (board.home / "kept" / name).parent.mkdir(parents=True, exist_ok=True)
        (board.home / "kept" / name).write_bytes(content)
    cli(*fetch, status=1)  # which region?
    assert cli(*fetch, "--region", "door").stdout.endswith(": 3\n")
    assert sorted(p.read_bytes() for p in out.glob("unlabelled/**/*.jpg")) == [*frames.values()]
    shutil.move(out / "unlabelled", out / "open")
    assert len([*board.home.glob("kept/*/*/*")]) == 4
    (board.home / "kept/door/shut/c.jpg").write_bytes(b"another photo of that name")
    assert cli(*fetch, "--region", "door", "--move").stdout.endswith(": 1\n")
    assert (out / "unlabelled/c.jpg").read_bytes() == b"another photo of that name"
    assert [path.name for path in board.home.glob("kept/*/*/*")] == ["d.jpg"]
