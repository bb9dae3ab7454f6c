"""The hardware is faked: Picamera2, as its manual and its source describe it."""

import os
import sys
import time
from importlib.machinery import ModuleSpec
from itertools import islice
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import edgecls
from edgecls.errors import StreamError
from edgecls.preprocessing.spec import InputSpec
from edgecls.streams import open_stream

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

        camera_controls = MappingProxyType({"AfMode": (0, 2, 0)})

        @staticmethod
        def global_camera_info():
            return [{"Id": f"/base/i2c{n}/imx708", "Model": "imx708", "Num": n} for n in range(2)]

        def __init__(self, camera_num=0):
            reading, self.notifyme_w = os.pipe()
            self.notifymeread, self.is_open = os.fdopen(reading, "rb"), False
            camera_num = self.global_camera_info()[camera_num]["Num"]
            if any(not each.closed for each in opened):
                raise RuntimeError("Camera __init__ sequence did not complete.")
            self.number, self.closed, self.frames = camera_num, False, 0
            opened.append(self)

        def create_video_configuration(self, main, sensor, queue=True):
            return {"main": {"format": "XBGR8888", **main}, "sensor": sensor, "queue": queue}

        def configure(self, configuration):
            self.configuration = configuration

        def set_controls(self, controls):
            self.controls = controls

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


def test_a_camera_that_can_focus_does_so_all_the_time(cameras):
    with open_stream("picamera") as stream:
        next(iter(stream))
    assert cameras[0].controls == {"AfMode": 2}


@pytest.mark.parametrize(("source", "message"), [("picamera:2", "no such"), ("picamera", "busy")])
def test_a_missing_or_busy_camera_is_explained_and_leaks_nothing(source, message, cameras):
    sys.modules["picamera2"].Picamera2()
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for _ in range(20):
        with pytest.raises(StreamError, match=message):
            list(open_stream(source))
    assert len(os.listdir("/proc/self/fd")) < descriptors + 5  # noqa: PTH208
