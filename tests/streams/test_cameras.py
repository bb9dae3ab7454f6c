"""Raspberry Pi cameras."""

import os
import sys
from itertools import islice

import pytest

import edgecls
import fake_picamera2
from edgecls.errors import StreamError
from edgecls.preprocessing.spec import InputSpec
from edgecls.streams import open_stream


@pytest.fixture
def cameras(photos, monkeypatch):
    """Each one that is opened. It sees a red disc, and its cable comes loose after 20 frames."""
    monkeypatch.setattr(fake_picamera2, "SIGHT", photos / "test/red/0.jpg")
    monkeypatch.setattr(fake_picamera2, "GOOD_FRAMES", 20)
    monkeypatch.setattr(fake_picamera2, "OPENED", [])
    monkeypatch.setitem(sys.modules, "picamera2", fake_picamera2)
    return fake_picamera2.OPENED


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
