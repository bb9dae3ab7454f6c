import gc
import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from edgecls.cli import main
from edgecls.system.files import cache_folder
from processes import program
from samples import write_parts, write_photos

STORED = Path(__file__).parent / "stored"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """The workers inherit this. With a core each, more threads would only spin."""
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    # For fits this short, oneDNN's rewriting of each graph takes longer than it saves.
    # cli/test_isolation.py trains with the product's own setting.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # TensorFlow's graphs make the collector take a tenth of the time


def pytest_collection_modifyitems(items):
    """Whatever uses a trained model is slow. Quick files go last, so the workers end together."""
    for item in items:
        if "trained_once" in item.fixturenames:
            item.add_marker("slow")
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow[item.path])


@pytest.fixture(scope="module", autouse=True)
def survivors_set_aside():
    """Or each training would search all of TensorFlow's objects for garbage."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """The same one for all workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory, shared_folder):
    """Only the emulated systems are shared with the user's cache, as they are large."""
    emulation = cache_folder() / "emulation"
    emulation.mkdir(parents=True, exist_ok=True)
    for name in "EDGECLS_CACHE", "EDGECLS_DEVICES":
        os.environ[name] = str(tmp_path_factory.mktemp("home"))
    if sys.platform == "linux":
        (cache_folder() / "emulation").symlink_to(emulation)
        (shared_folder / "wheels").mkdir(exist_ok=True)
        (cache_folder() / "wheels").symlink_to(shared_folder / "wheels")


@pytest.fixture(scope="session")
def data():
    if "EDGECLS_DATA" not in os.environ:
        pytest.skip("needs EDGECLS_DATA")
    return Path(os.environ["EDGECLS_DATA"])


@pytest.fixture(scope="session")
def faults(data):
    return data.parent / "faults"


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "photos"
    write_photos(root / "train", each=30, seed=1)
    write_photos(root / "test", each=8, seed=2)
    return root


@pytest.fixture(scope="session")
def photo(photos):
    return photos / "test" / "green" / "0.jpg"


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("data") / "parts")


@pytest.fixture
def shallow_backbones(monkeypatch):
    """Their first layers take the same path as the whole, far sooner."""
    from edgecls_train.backbones import BACKBONES

    for name, whole in BACKBONES.items():
        monkeypatch.setitem(BACKBONES, name, replace(whole, cuts=whole.cuts[:3]))


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory, shared_folder):
    """A copy of an exported run, which the first worker to ask for it trains."""
    from filelock import FileLock

    from edgecls_export import export
    from edgecls_train import open_run, train

    def copy_of(name, data, fp16=False, **options):
        shared = shared_folder / name
        with FileLock(f"{shared}.lock"):
            if not (shared / "export").exists():
                export(train(data, out=shared, **options), int8=True, fp16=fp16)
        return open_run(shutil.copytree(shared, tmp_path_factory.mktemp("run") / name))

    return copy_of


@pytest.fixture(scope="session")
def run(photos, trained_once):
    return trained_once("classifier", photos, fp16=True, arch="cnn", size=24, epochs=12)


@pytest.fixture(scope="session")
def exported(run):
    return run.folder / "export"


@pytest.fixture(scope="session")
def some_weather(data, tmp_path_factory):
    """A quarter of its training photos."""
    folder = tmp_path_factory.mktemp("data") / "weather"
    for path in sorted(data.glob("weather/train/*/*"))[::4]:
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path.parent.name)
    return folder


@pytest.fixture(scope="session")
def weather_run(some_weather, trained_once):
    """A pretrained network, on real photos."""
    return trained_once("weather", some_weather, fast=True, size=72)


@pytest.fixture(scope="session")
def detector(parts, trained_once):
    return trained_once("detector", parts, fast=True)


@pytest.fixture(scope="session")
def stored_export():
    """A released classifier of the colours, in int8 and both formats. It needs no TensorFlow."""
    return STORED / "format-2/export"


@pytest.fixture(scope="session")
def model_file(stored_export):
    return stored_export / "model.int8.tflite"


@pytest.fixture(scope="session")
def autoencoder(trained_once):
    return (
        trained_once("autoencoder", "digits", arch="deep-autoencoder", epochs=40).folder / "export"
    )


@pytest.fixture
def cli():
    def invoke(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def other_model_file():
    """A second classifier of the same colours."""
    return STORED / "format-1/export/model.int8.tflite"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """It fails its test if a script throws, or the page's policy blocks anything."""
    page, complaints = browser.new_page(), []
    page.on("pageerror", complaints.append)
    page.on("console", lambda line: "Content Security" in line.text and complaints.append(line))
    yield page
    page.close()
    assert not complaints


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("tls")
    files = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    names = ["-addext", "subjectAltName=DNS:localhost", "-out", files[0], "-keyout", files[1]]
    subprocess.run([program("openssl"), *request, *names], check=True, capture_output=True)
    return files
