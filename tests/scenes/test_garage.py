"""From photos to a broker: trained models, H.264 over RTSP, and a bad day."""

import shutil
import time
from contextlib import ExitStack
from functools import partial
from itertools import cycle, groupby, islice

import numpy as np
import pytest
from PIL import Image

import edgecls
import garage
from processes import wait_for
from servers import Mosquitto, RtspServer
from services import hook, served

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def models(data, tmp_path_factory):
    from edgecls_export import export
    from edgecls_train import train

    folder = tmp_path_factory.mktemp("garage")
    quickly = partial(train, size=48, fast=True)
    door = quickly(data / "garage/door/train", crop=garage.CROPS["door"], out=folder / "door")
    spaces = quickly(garage.write_spaces(data, folder / "crops"), out=folder / "spaces")
    return [export(run, int8=run is spaces, formats=["tflite"]).folder for run in (door, spaces)]


def test_each_true_change_is_told_once_across_a_broker_restart_an_outage_and_a_swap(
    data, models, tmp_path
):
    door, spaces = models
    in_use = shutil.copy(spaces / "model.int8.tflite", tmp_path / "spaces.tflite")
    views, truths = cycle(garage.views(data)), []
    camera = RtspServer(None, tmp_path)
    showing = [next(garage.views(data))[0]]

    def is_told():
        return all(broker.last(f"edgecls/g/{n}/state") == s for n, s in truths[-1].items())

    def change(times=1):
        """Each begins with a glimpse of something else, and a cross-fade."""
        for picture, truth in islice(views, times):
            before = showing[-1]
            showing[:] = [before.rotate(180), before, Image.blend(before, picture, 0.5), picture]
            truths.append(truth)
            wait_for(is_told, 30)

    def availability():
        return {broker.last(f"edgecls/g/{name}/availability") for name in garage.CROPS}

    with Mosquitto(tmp_path) as broker, hook(204) as (host, calls):
        options = {"camera": camera.address, "mqtt": broker.address, "webhook": f"http://{host}"}
        text = garage.scene_text(door, in_use, **options, mqtt_name="g", hold=1)
        (scene := tmp_path / "garage.toml").write_text(text)
        with ExitStack() as first_camera:
            first_camera.enter_context(garage.filming(camera, showing))
            with served(scene) as service:
                change(3)
                before_restart, repeated = len(broker.heard), truths[-1]
                broker.stop()
                broker.start()
                wait_for(
                    lambda: sum("/state" in m.topic for m in broker.heard[before_restart:]) == 4
                )
                resent = [m for m in broker.heard[before_restart:] if m.topic.endswith("/state")]
                assert {m.topic.split("/")[2]: m.payload.decode() for m in resent} == repeated
                change(2)
                first_camera.close()
                wait_for(lambda: availability() == {"offline"})
                with garage.filming(camera, showing):
                    wait_for(lambda: availability() == {"online"})
                    after_outage = len(truths)
                    change()
                    shutil.copy(spaces / "model.fp32.tflite", in_use)
                    wait_for(lambda: "Now serving" in "".join(service.log))
                    change(2)
                    time.sleep(1.5)  # in which a false change would show
                    told = [call for call in calls if call != "POST"]

    def changes(name, among):
        return [state for state, _ in groupby(truth[name] for truth in among)]

    for name in garage.CROPS:
        states = [
            m for m in broker.heard if m.topic == f"edgecls/g/{name}/state" and m not in resent
        ]
        assert [m.payload.decode() for m in states] == changes(name, truths)
        assert [each["label"] or each["reason"] for each in told if each["region"] == name] == [
            *changes(name, truths[:after_outage]),
            "unavailable",
            *changes(name, truths[after_outage - 1 :]),
        ]
        assert len(states) > 1


def test_an_empty_space_is_known_when_video_smooths_it_and_a_dead_frame_is_not(models):
    model = edgecls.load(models[1])
    labels = [model.predict(np.full((90, 70, 3), n, np.uint8)).label for n in (0, 80, 95, 255)]
    assert labels == [None, "free", "free", None]


def test_a_stream_that_is_joined_between_key_frames_gives_no_grey_frame(data, tmp_path):
    camera = RtspServer(None, tmp_path)
    with garage.filming(camera, [next(garage.views(data))[0]]):
        for pause in 0.13, 0.21, 0.34, 0:
            with edgecls.streams.open_stream(camera.address) as stream:
                assert next(iter(stream)).picture.std() > 25
            time.sleep(pause)
