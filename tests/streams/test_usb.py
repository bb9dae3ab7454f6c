"""USB cameras. Only `ioctl` is replaced, so FFmpeg's own Video4Linux code runs."""

import io
import subprocess
from itertools import islice

import pytest
from PIL import Image

import edgecls
from edgecls.errors import StreamError
from edgecls.preprocessing.spec import InputSpec
from edgecls.streams import open_stream
from edgecls.streams.readers import usb, webcams
from edgecls.streams.readers.v4l2 import smallest_whole_view
from edgecls_devices.doctor import diagnose
from processes import program, wait_for
from samples import encoded

BUFFERS, BUFFER_BYTES = 32, 160 * 1024


@pytest.fixture(scope="module")
def driver(faults, tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "fakecam.so"
    source = faults / "cameras/fakecam.c"
    subprocess.run([program("cc"), "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    return library


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Makes a device node, and describes it as the kernel does."""
    monkeypatch.setattr(webcams, "DEVICES", tmp_path)
    monkeypatch.setattr(webcams, "DESCRIPTIONS", tmp_path / "class")

    def plug_in(node, port, bus="usb", index=0):
        (about := tmp_path / "class" / node).mkdir(parents=True)
        if not (parent := tmp_path / "ports" / port).exists():
            parent.mkdir(parents=True)
            (parent / "subsystem").symlink_to(tmp_path / "bus" / bus)
        (about / "device").symlink_to(parent)
        (about / "index").write_text(f"{index}\n")
        (about / "name").write_text(f"Camera on {port}\n")
        (tmp_path / node).touch()
        return tmp_path / node

    return plug_in


@pytest.fixture
def camera(driver, plug_in, frames, monkeypatch):
    """Sets up a camera that sees a red disc. The keywords are the stand-in's own."""

    def set_up(**behaviour):
        photo = Image.open(io.BytesIO(frames[-1])).resize((320, 240))
        frame = encoded(photo, "JPEG")
        if "YUYV" in behaviour:
            samples = bytearray(photo.convert("YCbCr").tobytes())
            frame = bytearray(2 * 320 * 240)
            frame[::2], frame[1::4], frame[3::4] = samples[::3], samples[1::6], samples[2::6]
        plug_in("video4", "1-1:1.0").write_bytes(frame.ljust(BUFFER_BYTES, b"\0") * BUFFERS)
        for name, value in {"LD_PRELOAD": driver, "JPEGLEN": len(frame), **behaviour}.items():
            monkeypatch.setenv(name, str(value))

    return set_up


@pytest.mark.parametrize("behaviour", [{}, {"YUYV": 1}])
@pytest.mark.parametrize("damaged", [0, 3, 8])
def test_a_damaged_frame_is_skipped(behaviour, damaged, camera, model_file, caplog):
    camera(BAD=damaged, **behaviour)
    sightings = edgecls.watch(edgecls.load(model_file), "usb")
    assert {seen.label for seen in islice(sightings, 12)} == {"red"}
    sightings.close()
    assert not caplog.text


@pytest.mark.parametrize("behaviour", [{}, {"YUYV": 1}])
def test_a_frame_outlives_its_unplugged_camera_which_reconnects(
    behaviour, camera, model_file, caplog
):
    camera(UNPLUG=12, **behaviour)
    with open_stream("usb") as stream:
        frames = iter(stream)
        waiting = next(frames)
        wait_for(lambda: "No such device" in caplog.text)
        assert edgecls.load(model_file).predict(waiting.picture).label == "red"
        assert next(frame for frame in frames if frame.index > 12).live


def test_a_stalled_camera_is_noticed_and_opened_again(camera, caplog, monkeypatch):
    monkeypatch.setattr(usb, "STALL_SECONDS", 1)
    camera(STALL=5)
    with open_stream("usb") as stream:
        next(frame for frame in stream if frame.index > 5)
    assert "sent no frame for 1 seconds" in caplog.text


def test_usb_counts_webcams_and_never_swaps_one_for_another(plug_in):
    plug_in("video0", "fe801000.csi", bus="platform")
    plug_in("video10", "bcm2835-codec", bus="platform")
    first, second = plug_in("video12", "1-1.2:1.0"), plug_in("video2", "1-1.10:1.0")
    plug_in("video13", "1-1.2:1.0", index=1)
    choosers = [webcams.Chooser(number) for number in (0, 1)]
    assert [choose() for choose in choosers] == [str(first), str(second)]
    assert diagnose().cameras == {
        "usb:0": f"Camera on 1-1.2:1.0 ({first})",
        "usb:1": f"Camera on 1-1.10:1.0 ({second})",
    }
    first.unlink()
    with pytest.raises(StreamError, match="no such USB camera"):
        choosers[0]()
    assert str(plug_in("video5", "1-1.3:1.0")) == choosers[0]()


def test_a_camera_is_asked_for_the_least_in_its_sensors_shape():
    sizes = [(160, 120), (176, 144), (320, 180), (640, 360), (640, 480), (1920, 1080)]
    assert smallest_whole_view(sizes, InputSpec(96, 96, 3)) == (320, 180)
