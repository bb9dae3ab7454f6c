import json
from dataclasses import asdict

import pytest

from edgecls.errors import OptionError
from edgecls_devices import (
    Estimate,
    NetworkWork,
    PhotoWork,
    all_profiles,
    doctor,
    find_profile,
    find_speed,
)
from edgecls_devices.emulation.systems import SYSTEMS
from edgecls_train.backend import keras
from edgecls_train.work import network_work

NO_PHOTO = PhotoWork(0, 0, 0)
CLOCKED_PI = """
description = "An overclocked Pi 4"
model = "Raspberry Pi 4"
core = "cortex-a72"
system = "trixie-arm64"
costs_per_ms = 3e6
basis = "a guess"
"""


@pytest.fixture(scope="module")
def mobilenet_v1():
    return network_work(keras.applications.MobileNet(weights=None), 224, 224)


@pytest.mark.parametrize("name", all_profiles())
def test_every_profile_has_a_system_and_gives_a_range(name, mobilenet_v1):
    assert find_profile(name).system in ("", *SYSTEMS)
    estimate = find_speed(name).estimate(mobilenet_v1, PhotoWork(5e4, 1e5, 1e4))
    # MobileNetV1 has 569 million multiplications. No core here does over 128 in a cycle at 3 GHz,
    # and none needs a second for them, except without XNNPACK or on a microcontroller.
    is_slow = "32bit" in name or find_profile(name).memory
    assert 1.5 < estimate.ms < (10_000 if is_slow else 1000)
    assert "estimated" in str(estimate)


@pytest.mark.parametrize(
    ("device", "published_ms"),
    [
        # int8 MobileNetV1 at 224 px. The profiles were fitted to MobileNetV2.
        ("pi4", 84.8),  # ncnn, one thread
        ("pi3", 181.9),
        ("pi-zero2", 286.8),
        ("pi4", 24 * 2.47),  # XNNPACK on four cores, times ncnn's gain from four cores
        ("pi3", 46 * 2.71),
    ],
)
def test_the_range_covers_published_timings(device, published_ms, mobilenet_v1):
    estimate = find_speed(device).estimate(mobilenet_v1, NO_PHOTO)
    assert estimate.low < published_ms < estimate.high


def test_the_esp32s_estimate_is_near_the_time_that_it_was_scaled_to():
    """Espressif gives 54 ms for TFLite Micro's person detector, which is this network."""
    detector = keras.applications.MobileNet((96, 96, 1), 0.25, weights=None, classes=2)
    estimate = find_speed("esp32-s3").estimate(network_work(detector, 96, 96), NO_PHOTO)
    assert estimate.ms == pytest.approx(54, rel=0.1)


def test_work_is_counted_layer_by_layer(run):
    work = network_work(run.load_model(), 24, 24)
    # 3, 10 and 20 channels take as long as 8, 16 and 24.
    assert work.convolution_macs == 24 * 24 * 16 * 25 * 8 + 12 * 12 * 24 * 25 * 16
    assert (work.dense_macs, work.layers) == (6 * 6 * 20 * 512 + 512 * 8, 6)


def test_a_bench_report_replaces_the_published_speed(cli, model_file, tmp_path):
    report = cli("bench", model_file, "--duration", 0.05, "--json").stdout
    (tmp_path / "board.json").write_text(report)
    (result,) = json.loads(report)["results"]
    work = NetworkWork(**result["network_work"]), PhotoWork(**result["photo_work"])
    speed = find_speed(str(tmp_path / "board.json"))
    assert speed.estimate(*work).ms == pytest.approx(result["total_ms"]["mean"])
    (tmp_path / "board.json").write_text(report.replace('"throttled": []', '"throttled": ["hot"]'))
    with pytest.raises(OptionError, match="unthrottled"):
        find_speed(str(tmp_path / "board.json"))


def test_users_add_profiles(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGECLS_DEVICES", str(tmp_path))
    (tmp_path / "clocked.toml").write_text(CLOCKED_PI, "utf-8-sig", newline="\r\n")
    assert asdict(find_profile("clocked")) in json.loads(cli("devices", "--json").stdout)


def test_an_arm_board_without_emulation_is_not_taken_for_this_machine(tmp_path):
    (tmp_path / "a.toml").write_text(CLOCKED_PI.replace("trixie-arm64", "").replace("Pi 4", "Pi 9"))
    assert not find_profile(str(tmp_path / "a.toml")).is_this_machine


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("core =", "cores =", "unknown field 'cores'"),
        ("a72", "a99", "Choose from"),
        ("3e6", "0", "above"),
        ("3e6", "3e6\nram_kb = 100", "both ram_kb and flash_kb"),
    ],
)
def test_a_bad_profile_is_explained(old, new, message, tmp_path):
    (tmp_path / "bad.toml").write_text(CLOCKED_PI.replace(old, new))
    with pytest.raises(OptionError, match=message):
        find_profile(str(tmp_path / "bad.toml"))


def test_doctor_finds_engines_a_hidden_picamera2_and_a_broken_pyav(tmp_path, monkeypatch):
    (tmp_path / "picamera2").mkdir()
    monkeypatch.setattr(doctor, "SYSTEM_PACKAGES", tmp_path)
    monkeypatch.setattr("av.open", lambda file, mode, **options: open(file, **options))  # noqa: PTH123, SIM115
    found = doctor.diagnose()
    assert found.engines == ["litert", "onnxruntime"]
    assert found.problems[0].startswith("PyAV is installed but does not work")
    assert "--system-site-packages" in found.problems[1]


def test_a_long_estimate_has_no_exponent():
    assert str(Estimate(1260.4, 741.4, 2142.7)) == "an estimated 1260 ms (740 to 2100)"
