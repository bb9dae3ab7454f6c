"""The product in a process of its own: what it installs, prints and connects to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edgecls_train.backbones import load_weights
from processes import program

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv"]
WATCHED = """
import os, sys
from edgecls.cli import main

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("network:", event, arguments, flush=True)
        os._exit(3)

sys.addaudithook(refuse)
photos, photo = sys.argv[1:]
for words in (
    ["train", photos, "--fast", "--size", "32", "--out", "run"],
    ["export", "--int8"],
    ["predict", "run/export/model.int8.tflite", photo],
    ["predict", "run/export/model.int8.onnx", photo],
):
    main(words, standalone_mode=False)
"""


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def succeed(*command, **options):
    result = call(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_train_export_and_predict_open_no_connection_and_print_no_noise(photos, photo, tmp_path):
    """Python's sockets are watched by a hook, and those of native code by strace."""
    load_weights(["mobilenetv4"])  # the one download, after which it is cached
    calls = tmp_path / "calls"
    watched = "execve,connect,sendto,sendmsg,sendmmsg"
    strace = [program("strace"), "-f", "--seccomp-bpf", "-s", "0", "-e", watched, "-o", calls]
    settings = ("ORT_", "TF_", "CI")  # the product must keep its libraries quiet by itself
    result = succeed(
        *strace,
        *(sys.executable, "-c", WATCHED, photos, photo),
        cwd=tmp_path,
        env={name: value for name, value in os.environ.items() if not name.startswith(settings)},
    )
    assert "execve" in calls.read_text()
    assert "AF_INET" not in calls.read_text()
    assert result.stdout.count(": green ") == 2
    for noise in "INFO", "WARNING", ".py:", "XNNPACK", "oneDNN", "cuda", ".cc:":
        assert noise not in result.stdout + result.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in "runtime", "devices", "train", "export":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "test"]:
        succeed("git", *words, cwd=folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_plain_install_predicts_from_one_file(
    origin, repository, stored_export, photo, tmp_path
):
    source = f"git+{repository.as_uri()}"
    if origin == "wheel":
        succeed(*UV, "build", "--wheel", "--out-dir", tmp_path, repository)
        (source,) = tmp_path.glob("*.whl")
    environment = tmp_path / "environment"
    succeed(*UV, "venv", "--python", sys.executable, environment)
    pinned = ["--constraint", ROOT / "constraints.txt"]
    succeed(*UV, "pip", "install", "--python", environment, *pinned, source)
    installed = succeed(*UV, "pip", "freeze", "--python", environment).stdout
    assert not any(name in installed for name in ("tensorflow", "keras", "onnx"))

    edgecls = shutil.which("edgecls", path=environment / ("Scripts" if os.name == "nt" else "bin"))
    for name in "model.int8.tflite", "model.int8.onnx":
        shutil.copy(stored_export / name, tmp_path)
    result = succeed(edgecls, "predict", "model.int8.tflite", photo, cwd=tmp_path)
    assert (": green " in result.stdout, result.stderr) == (True, "")
    for words, extra in (["predict", "model.int8.onnx", photo], "onnx"), (["demo"], "train"):
        (line,) = call(edgecls, *words, cwd=tmp_path).stderr.splitlines()
        assert f'pip install ".[{extra}]"' in line
