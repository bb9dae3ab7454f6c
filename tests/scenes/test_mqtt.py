import io
import json
import re
import signal
import socket
import subprocess

import pytest
from PIL import Image

from edgecls.outputs.mqtt.topics import Topics, state_of
from edgecls_devices.deployment.bundle import _certificate
from processes import free_port, program, wait_for
from servers import Mosquitto
from services import figure, served


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def clip(pair, tmp_path):
    """The left turns from red to green, and the right is blue but for a glimpse."""
    frames = [("red", "blue")] * 9 + [("red", "red")] * 3 + [("green", "blue")] * 70
    (path := tmp_path / "clip.mjpeg").write_bytes(b"".join(pair(*each) for each in frames))
    return path


@pytest.fixture
def still(pair, tmp_path):
    (path := tmp_path / "still.mjpeg").write_bytes(pair("red", "blue") * 30)
    return path


def configs(retained):
    return {t: json.loads(payload) for t, payload in retained.items() if t.endswith("/config")}


def test_each_region_is_announced_with_its_state_score_and_picture(cli, write_scene, clip, broker):
    cli("predict", write_scene(f"mqtt = '{broker.address}'"), clip)
    retained, base = broker.retained(), f"edgecls/{socket.gethostname().partition('.')[0]}-yard"
    assert broker.payloads(f"{base}/left/state") == ["red", "green"]
    assert broker.payloads(f"{base}/right/state") == ["blue"]
    assert broker.payloads(f"{base}/availability") == ["online", "offline"]
    entities = {config["name"]: config for config in configs(retained).values()}
    assert len({config["unique_id"] for config in entities.values()}) == 6
    assert entities["left"]["options"] == ["blue", "green", "red"]
    assert retained[entities["left"]["state_topic"]] == b"green"
    assert 0.5 < float(retained[entities["left score"]["state_topic"]]) <= 1
    picture = Image.open(io.BytesIO(retained[entities["left picture"]["image_topic"]]))
    assert picture.size == (120, 160)  # the model turns what it sees


def test_a_lone_model_holds_its_state_too_and_unknown_is_one(cli, model_file, photos, broker):
    red, blue = ((photos / f"test/{name}/0.jpg").read_bytes() for name in ("red", "blue"))
    words = "predict", model_file, "-", "--mqtt", broker.address, "--mqtt-name", "pi"
    cli(*words, stdin=red * 9 + blue * 9 + red * 9)
    cli(*words, "--min-score", 1, stdin=red * 9)
    wait_for(lambda: broker.payloads("edgecls/pi/label/state") == ["red", "None"])
    assert json.loads(broker.last("edgecls/pi/label/answer"))["reason"] == "unsure"


def test_a_service_announces_again_and_leaves_a_will(write_scene, still, broker):
    above = f"camera = '{still}'\nmqtt = '{broker.address}'\nmqtt_name = 'pi'"
    config = "homeassistant/sensor/edgecls_pi/left-state/config"
    with served(write_scene(above)) as service:
        wait_for(lambda: broker.last("edgecls/pi/right/availability") == "online")
        broker.client.publish("homeassistant/status", "online")
        wait_for(lambda: len(broker.payloads(config)) == 2)
        write_scene(above, regions=["left"])
        wait_for(lambda: not any("right" in topic for topic in broker.retained()))
        assert broker.payloads("edgecls/pi/left/state") == ["red"]
        service.process.kill()
        wait_for(lambda: broker.retained()["edgecls/pi/availability"] == b"offline")
    with served(write_scene(above, regions=["door"])):
        wait_for(lambda: broker.last("edgecls/pi/door/state"))
        wait_for(lambda: not any("left" in topic for topic in broker.retained()))
        assert len(configs(broker.retained())) == 3


def test_a_bad_crop_a_closed_stdout_and_the_last_region_going_leave_nothing_stale(
    write_scene, still, broker, model_file
):
    above = f"camera = '{still}'\nmqtt = '{broker.address}'\nmqtt_name = 'pi'\njson = true"
    with served(write_scene(above), stdout=subprocess.PIPE) as service:
        service.process.stdout.close()
        wait_for(lambda: broker.last("edgecls/pi/left/state") == "red")
        assert "json output failed" in service.get("/camera").json()["warnings"][0]
        write_scene(above, f"[regions.far]\nmodel = '{model_file}'\ncrop = [300, 0, 90, 90]")
        wait_for(lambda: "Keeping the old scene. regions.far.crop" in "".join(service.log))
        write_scene(above, regions=())
        wait_for(lambda: list(broker.retained()) == ["edgecls/pi/availability"])


def test_new_labels_are_announced_before_they_are_used(write_scene, still, broker, stored_export):
    above = f"camera = '{still}'\nmqtt = '{broker.address}'\nmqtt_name = 'pi'\n"
    with served(write_scene(above, regions=["left"])):
        wait_for(lambda: broker.last("edgecls/pi/left/state"))
        odd = stored_export.parent / "autoencoder"
        write_scene(above, f"[regions.left]\nmodel = '{odd}'", regions=())
        wait_for(lambda: broker.last("edgecls/pi/left/state") in ("normal", "anomaly"))
    options = []
    for topic, payload, *_ in broker.heard:
        if topic.endswith("left-state/config"):
            options = json.loads(payload)["options"]
        if topic == "edgecls/pi/left/state":
            assert payload.decode() in [*options, "None"]
    assert options == ["normal", "anomaly"]


def test_a_broker_that_is_away_or_hung_never_holds_up_the_camera(write_scene, clip, tmp_path):
    broker = Mosquitto(tmp_path)
    flags = "--camera", clip, "--mqtt", broker.address, "--mqtt-name", "pi", "--hold", 0

    def goes_on():
        before = figure(service, "edgecls_predictions_total")
        wait_for(lambda: figure(service, "edgecls_predictions_total") > before + 30)

    with served(write_scene(), *flags) as service:
        goes_on()
        assert "cannot be reached" in service.get("/camera").json()["warnings"][0]
        assert figure(service, "edgecls_outputs_down") == 1
        with broker:
            wait_for(lambda: broker.last("edgecls/pi/right/state") == "blue")
            broker.process.send_signal(signal.SIGSTOP)
            goes_on()
            broker.process.send_signal(signal.SIGCONT)


def test_tls_and_a_password(cli, model_file, photo, certificate, tmp_path, monkeypatch):
    password, port = "p@ss/#%41 é", free_port()
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "me", password], check=True
    )
    guarded = (
        f"listener {port} 127.0.0.1\npassword_file {tmp_path / 'users'}\n"
        f"certfile {certificate[0]}\nkeyfile {certificate[1]}\n"
    )
    words = "predict", model_file, "-", "--mqtt-name", "pi", "--mqtt"
    address, trust = f"mqtts://me:{{env:SECRET}}@localhost:{port}", ["--mqtt-ca", certificate[0]]
    with Mosquitto(tmp_path, guarded) as broker:
        for secret, flags, told in [
            ("wrong-secret", [address, *trust], "Check the user and password"),
            (password, [address], "is not trusted"),
            (password, [address.replace("localhost", "127.0.0.1"), *trust], "is not trusted"),
            (password, [address.replace("mqtts", "mqtt")], "mqtts:// for TLS"),
        ]:
            monkeypatch.setenv("SECRET", secret)
            said = cli(*words, *flags, stdin=photo.read_bytes() * 2, status=1).stderr
            assert (told in said, "secret" in said, "p@ss" in said) == (True, False, False), said
        assert broker.heard == []
        cli(*words, address, *trust, stdin=photo.read_bytes() * 2)
        assert broker.retained()["edgecls/pi/label/state"] == b"green"
        as_deployed = _certificate({"mqtt_ca": certificate[0]})["mqtt_ca"]
        cli(*words, address, f"--mqtt-ca={as_deployed}", stdin=photo.read_bytes() * 2)


@pytest.mark.parametrize("address", ["hub", "mqtt://hub:99999", "mqtt://a..b", "mqtt://hub/topic"])
def test_a_bad_address_is_refused(address, cli, model_file, still):
    assert "mqtt" in cli("predict", model_file, still, "--mqtt", address, status=2).stderr


def test_any_name_or_label_is_safe_in_a_topic_or_a_state():
    names = ["a b", "a_b", "a/b", "a+b", "#", "Tür", "门", "窗"]
    topics = {Topics(name).of(name, "state") for name in names}
    assert len(topics) == len(names)
    assert all(re.fullmatch(r"edgecls/[\w-]+/[\w-]+/state", each, re.ASCII) for each in topics)
    assert len({*map(state_of, [None, "None", "none", "unknown"])}) == 4
    assert state_of("unavailable") != "unavailable"
