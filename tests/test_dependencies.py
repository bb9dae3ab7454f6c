"""What pyproject.toml allows works, at both ends, and what the code imports is declared."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from edgecls_devices.wheels import Platform
from processes import free_port, is_listening, program, running, wait_for

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
STORED = ROOT / "tests/stored/format-2"
PYTHONS = re.search(r"Python 3\.(\d+) to 3\.(\d+)", (ROOT / "README.md").read_text())
everything = pytest.mark.skipif("EDGECLS_EVERYTHING" not in os.environ, reason="needs an index")


def test_every_library_that_is_imported_is_declared():
    imported = set()
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    for path in (path for package in packages for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or each.name for each in node.names]
                imported |= {name.partition(".")[0] for name in names}
    declared = {canonicalize_name(Requirement(each).name) for each in metadata.requires("edgecls")}
    owners = metadata.packages_distributions()
    # Picamera2 comes from apt.
    libraries = imported - {
        *sys.stdlib_module_names,
        "picamera2",
        *(Path(p).name for p in packages),
    }
    assert len(libraries) > 20
    assert [
        n for n in libraries if not declared & {*map(canonicalize_name, owners.get(n, [n]))}
    ] == []


@everything
@pytest.mark.slow
def test_the_pins_resolve_on_each_python_that_the_readme_names():
    def resolve(minor):
        command = [*UV, "pip", "compile", "pyproject.toml", "--all-extras", "--group", "dev"]
        options = ["-c", "constraints.txt", "--only-binary", ":all:", f"--python-version=3.{minor}"]
        return subprocess.run([*command, *options], cwd=ROOT, capture_output=True, text=True)

    with ThreadPoolExecutor() as pool:  # each mostly waits for the index
        results = [*pool.map(resolve, range(int(PYTHONS[1]), int(PYTHONS[2]) + 1))]
    assert len(results) > 1
    assert [each.stderr for each in results if each.returncode] == []


def test_32_bit_bookworm_gets_a_pyav_that_has_a_wheel(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "19.2.0")
    (av,) = (r for r in Platform("armv7l", "3.11", 36).requirements(["camera"]) if r[:2] == "av")
    assert list(Requirement(av).specifier.filter(["18.1.1", "19.2.0"])) == ["18.1.1"]


@everything
@pytest.mark.parametrize("resolution", ["highest", "lowest-direct"])
@pytest.mark.slow
def test_the_device_extras_work_at_their_newest_and_oldest(resolution, data, tmp_path):
    python = sys.executable if resolution == "highest" else f"3.{PYTHONS[1]}"
    subprocess.run([*UV, "venv", "--python", python, tmp_path / "env"], check=True)
    install = [*UV, "pip", "install", "--python", tmp_path / "env", "--resolution", resolution]
    extras = f"{ROOT}[camera,serve,heic,png,onnx,mqtt]"
    subprocess.run([*install, extras], check=True)
    edgecls, photo = tmp_path / "env/bin/edgecls", STORED / "green.jpg"
    for name in "clip.mp4", "clip.avi", "photo.png":
        coding = ["-frames:v", "1" if "png" in name else "3", "-s", "64x48"]
        coding += ["-c:v", "mjpeg"] if "avi" in name else []
        title = ["-metadata", b"title=caf\xe9"]  # which is not UTF-8
        making = ["-v", "error", "-loop", "1", "-i", photo, *coding, *title, tmp_path / name]
        subprocess.run([program("ffmpeg"), *making], check=True)
    inputs = [photo, *tmp_path.glob("*.*"), data / "formats/cameras/IMG_5195.HEIC"]
    for suffix in "tflite", "onnx":
        model = STORED / f"export/model.int8.{suffix}"
        lines = subprocess.check_output([edgecls, "predict", model, *inputs, "--json"]).splitlines()
        assert [json.loads(line)["label"] for line in lines[:-1]] == ["green"] * 8
    subprocess.run([edgecls, "doctor"], check=True)
    port = free_port()
    with running(edgecls, "serve", model, "--port", port, "--camera", tmp_path / "clip.mp4"):
        wait_for(lambda: is_listening(port))
        address = f"http://127.0.0.1:{port}"
        reply = httpx.post(f"{address}/predict", files={"f": photo.read_bytes()}, timeout=30)
        assert reply.json()["label"] == "green"
        wait_for(lambda: httpx.get(f"{address}/healthz").status_code == 200)
