import json
import shutil
import sys

import pytest
from PIL import Image

import edgecls
from edgecls.latency import Comparison, comparison
from edgecls.modelfile.variants import store_ranking
from edgecls.system import machine


def test_a_folder_is_compared_by_variant_and_threads_and_the_winner_is_stored(
    cli, exported, tmp_path
):
    folder = shutil.copytree(exported, tmp_path / "export", ignore=shutil.ignore_patterns("*fp*"))
    report = cli(
        "bench", folder, "--duration", 0.05, "--store", "--json", "--plot", tmp_path / "p.png"
    )
    results = json.loads(report.stdout)["results"]
    assert {result["engine"] for result in results} == {"litert", "onnxruntime"}
    assert {result["threads"] for result in results} >= {1, min(2, machine.core_count())}
    model = edgecls.load(folder)
    winner = min(results, key=lambda result: result["stages_ms"]["infer"])
    assert (str(model.path), model.threads) == (winner["model"], winner["threads"])
    assert Image.open(tmp_path / "p.png").width > 500


def test_the_gate_fails_a_far_slower_model_and_passes_the_reverse(
    cli, model_file, weather_run, photo
):
    slow_model = weather_run.folder / "export/model.fp32.tflite"
    gate = [photo, "--max-slowdown", 10, "--duration", 0.05, "--against"]
    assert "over --max-slowdown" in cli("bench", slow_model, *gate, model_file, status=1).stderr
    verdict = json.loads(cli("bench", model_file, *gate, slow_model, "--json").stdout)["comparison"]
    assert verdict["low"] <= verdict["slowdown"] <= verdict["high"] < 0


@pytest.mark.parametrize(
    ("low", "high", "failed", "decided"),
    [(-3, 4, False, True), (6, 30, False, False), (11, 30, True, True)],
)
def test_only_an_interval_wholly_over_the_limit_fails(low, high, failed, decided):
    result = Comparison("new", "old", (low + high) / 2, low, high, 40, max_slowdown=10)
    assert (result.failed, result.decided) == (failed, decided)


def test_wild_rounds_do_not_move_the_interval():
    assert comparison._median_interval([1.0] * 80 + [50.0] * 20) == (1, 1, 1)


def test_absolute_gates(cli, model_file, photos, tmp_path):
    result = cli("bench", model_file, "--duration", 0.05, "--max-ms", 1e-4, "--markdown", status=1)
    assert "| model.int8.tflite | litert | 1 |" in result.stdout
    assert "FAILED: The mean is" in result.stdout
    cli("evaluate", model_file, photos, "--min-accuracy", 0.9)
    shutil.copytree(photos / "test" / "red", tmp_path / "blue")
    assert "under" in cli("evaluate", model_file, tmp_path, "--min-accuracy", 0.9, status=1).stderr


def test_the_budget_applies_to_a_stored_thread_count_that_is_not_tried(cli, model_file, tmp_path):
    shutil.copy(model_file, tmp_path)
    store_ranking(tmp_path, [(model_file.name, "litert", 3, 1e-9)])
    result = cli("bench", tmp_path, "--duration", 0.05, "--max-ms", 1e-4, status=1)
    assert "over --max-ms" in result.stderr


def test_profile_lists_operations_where_the_engine_can(cli, exported, model_file):
    quick = ["--duration", 0.05, "--profile"]
    assert "QLinearConv to 24×24×10" in cli("bench", exported / "model.int8.onnx", *quick).stdout
    assert ".onnx" in cli("bench", model_file, *quick, status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for a Pi's firmware with a script")
@pytest.mark.parametrize(("bits", "flags"), [("0x50000", []), ("0x60004", ["throttled"])])
def test_a_run_is_marked_only_if_throttled_now(bits, flags, cli, model_file, tmp_path, monkeypatch):
    (tmp_path / "vcgencmd").write_text(f"#!/bin/sh\necho throttled={bits}\n")
    (tmp_path / "vcgencmd").chmod(0o755)
    sensor = tmp_path / "class/thermal/thermal_zone0/temp"
    sensor.parent.mkdir(parents=True)
    sensor.write_text("81500\n")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(machine, "SYSFS", tmp_path)
    (timing,) = edgecls.bench(model_file, seconds=0.05)
    assert (timing.celsius, timing.throttled) == (81.5, flags)
    assert ("THROTTLED" in cli("bench", model_file, "--duration", 0.05).stdout) == bool(flags)
    assert "cooling" in cli("doctor", status=1).stdout


@pytest.mark.parametrize(
    "flags", [["--max-slowdown", 5], ["--store"], ["--device", "pi4", "--max-ms", 5]]
)
def test_flags_that_cannot_work_are_refused(flags, cli, model_file):
    assert "Error" in cli("bench", model_file, *flags, status=2).stderr
