"""The hardware is faked: Picamera2 as its manual describes it, and Video4Linux's list of sizes."""

import errno
import struct
import sys
import time
from importlib.machinery import ModuleSpec
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import edgecls
from edgecls.manifest import InputSpec
from edgecls.streams import open_stream, usb, video

# Camera Module 2. Its smallest mode, and 1080p, use only the middle of the sensor.
MODES = [
    {"size": (640, 480), "bit_depth": 10, "crop_limits": (1000, 752, 1280, 960)},
    {"size": (1640, 1232), "bit_depth": 8, "crop_limits": (0, 0, 3280, 2464)},
    {"size": (1640, 1232), "bit_depth": 10, "crop_limits": (0, 0, 3280, 2464)},
    {"size": (1920, 1080), "bit_depth": 10, "crop_limits": (680, 692, 1920, 1080)},
    {"size": (3280, 2464), "bit_depth": 10, "crop_limits": (0, 0, 3280, 2464)},
]


@pytest.fixture
def cameras(photos, monkeypatch):
    """Each one that is opened. It sees a red disc, and its cable comes loose after 20 frames."""
    opened = []

    class Picamera2:
        sensor_modes = MODES

        def __init__(self, camera_num=0):
            if any(not each.closed for each in opened):
                raise RuntimeError("Camera __init__ sequence did not complete.")
            self.number, self.closed, self.frames = camera_num, False, 0
            opened.append(self)

        def create_video_configuration(self, main, sensor, queue=True):
            return {"main": {"format": "XBGR8888", **main}, "sensor": sensor, "queue": queue}

        def configure(self, configuration):
            self.configuration = configuration

        def start(self):
            main = self.configuration["main"]
            rgb = np.asarray(Image.open(photos / "test/red/0.jpg").resize(main["size"]))
            self.pixels = {"BGR888": rgb, "RGB888": rgb[..., ::-1]}[main["format"]]

        def capture_array(self, name, wait=None):
            time.sleep(0.005)
            self.frames += 1
            if self.frames > 20:
                raise TimeoutError
            return self.pixels.copy()

        def cancel_all_and_flush(self):
            pass

        def close(self):
            self.closed = True

    module = SimpleNamespace(Picamera2=Picamera2, __spec__=ModuleSpec("picamera2", None))
    monkeypatch.setitem(sys.modules, "picamera2", module)
    return opened


def test_a_pi_camera_gives_true_colours_reconnects_and_is_released(cameras, model_file):
    sightings = edgecls.watch(edgecls.load(model_file), "picamera:1")
    assert {seen.label for seen in islice(sightings, 15)} == {"red"}
    sightings.close()
    assert len(cameras) > 1
    assert {(camera.number, camera.closed) for camera in cameras} == {(1, True)}


@pytest.mark.parametrize(
    ("spec", "sensor", "size"),
    [
        (InputSpec(96, 96, 3), (1640, 1232), (128, 96)),
        (InputSpec(96, 96, 3, crop=(0, 0, 0.1, 0.5), rotate=90), (1640, 1232), (1280, 962)),
        (InputSpec(224, 224, 3, crop=(0, 0, 0.1, 0.1)), (3280, 2464), (3008, 2260)),
    ],
)
def test_a_pi_camera_is_asked_for_the_least_that_keeps_its_whole_view(spec, sensor, size, cameras):
    with open_stream("picamera", spec) as stream:
        next(iter(stream))
    assert cameras[0].configuration == {
        "main": {"size": size, "format": "BGR888"},
        "sensor": {"output_size": sensor, "bit_depth": 10},
        "queue": False,
    }


def test_a_usb_camera_is_asked_for_jpeg_in_its_sensors_shape(monkeypatch, tmp_path):
    sizes = [(160, 120), (176, 144), (320, 180), (640, 360), (640, 480), (1920, 1080)]

    def ioctl(_, request, question):
        index, code = struct.unpack_from("=I4s", question)
        assert (request, len(question)) == (3 << 30 | 44 << 16 | ord("V") << 8 | 74, 44)
        if index >= len(sizes):
            raise OSError(errno.EINVAL, "Invalid argument")
        return struct.pack("=I4s3I24x", index, code, 1, *sizes[index])

    monkeypatch.setattr("fcntl.ioctl", ioctl)
    monkeypatch.setattr(video, "read", lambda _, options, **more: [options | more])
    (device := tmp_path / "video0").touch()
    assert list(usb.read(str(device), InputSpec(96, 96, 3))) == [
        {"input_format": "mjpeg", "video_size": "320x180", "live": True, "form": "v4l2"}
    ]
