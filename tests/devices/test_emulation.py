"""The real runtime on emulated boards. These run where EDGECLS_EMULATE is set, as in CI."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgecls
from edgecls.preprocessing.resize import preprocess
from edgecls_devices import find_profile
from edgecls_devices.emulation import count_instructions, prepare
from samples import distance, encoded

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("EDGECLS_EMULATE" not in os.environ, reason="needs EDGECLS_EMULATE"),
]

# Four cores, and the four systems.
BOARDS = ["pi3", "pi4", "pi5", "pi-32bit", "pi-32bit-trixie"]
BASELINE = Path(__file__).with_name("instructions.json")
STORED = Path(__file__).parents[1] / "stored/format-1/export"  # a model that never changes
PHOTO = Path(__file__).parents[1] / "runtime" / "golden" / "source.jpg"
ANSWER = """
import sys, numpy, edgecls
folder, out, *photos = sys.argv[1:]
model = edgecls.load(folder)
pixels = [edgecls.preprocessing.preprocess(each, model.manifest.input) for each in photos]
results = [model.predict(each) for each in photos]
scores, unfamiliarity = zip(*((each.probabilities, each.unfamiliarity) for each in results))
numpy.savez(out, pixels=pixels, scores=scores, unfamiliarity=unfamiliarity)
"""


def command(*arguments, status=0):
    words = [sys.executable, "-m", "edgecls", *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    assert len(result.stderr.splitlines()) < 5  # no engine's log
    return result.stdout


@pytest.fixture(scope="module")
def weather(some_weather, weather_run, trained_once):
    """A pretrained network, and one that normalises by each picture's own range."""
    options = {"arch": "tiny", "normalize": "minmax", "size": 32, "epochs": 8, "fast": True}
    runs = weather_run, trained_once("weather-minmax", some_weather, **options)
    return [run.folder / "export" for run in runs]


@pytest.mark.parametrize("board", BOARDS)
def test_a_board_answers_as_this_machine_does(board, weather, data, tmp_path):
    """Resizing is judged apart, since a Pi 5 rounds it differently, which can turn a close call."""
    photos = [*sorted(data.glob("weather/test/*/*"))[::14], tmp_path / "flat.png"]
    photos[-1].write_bytes(encoded(np.zeros((20, 20, 3), np.uint8), "PNG"))
    emulator = prepare(find_profile(board))
    for folder in weather:
        words = emulator.python("-c", ANSWER, *map(str, [folder, tmp_path / "a.npz", *photos]))
        subprocess.run(words, env=emulator.environment, check=True)
        there, model = np.load(tmp_path / "a.npz"), edgecls.load(folder / "model.int8.tflite")
        for photo, pixels, scores in zip(photos, there["pixels"], there["scores"], strict=True):
            levels = distance(pixels, preprocess(photo, model.manifest.input)).mean()
            assert levels <= (1.5 if board == "pi5" else 0.5)
            assert scores == pytest.approx(model.predict(pixels).probabilities, abs=0.15)
        here = [model.predict(pixels).unfamiliarity for pixels in there["pixels"]]
        assert there["unfamiliarity"] == pytest.approx(here, rel=0.1, abs=0.1)


@pytest.mark.parametrize("board", BOARDS)
def test_doctor_on_a_board_knows_it_and_finds_nothing_wrong(board):
    emulator = prepare(find_profile(board))
    words = emulator.python("-m", "edgecls", "doctor", "--json")
    found = json.loads(subprocess.check_output(words, env=emulator.environment))
    assert find_profile(found["profile"]).core == emulator.profile.core
    assert found["machine"]["versions"]["numpy"] == emulator.system.numpy
    assert found["engines"] == ["onnxruntime" if board == "pi-32bit-trixie" else "litert"]


def test_evaluate_and_its_gate_run_on_a_board(model_file, photos):
    scores = command("evaluate", model_file, photos, "--device", "pi4", "--json")
    assert scores == command("evaluate", model_file, photos, "--json")
    command("predict", model_file, "absent.jpg", "--device", "pi4", status=1)


def test_counts_repeat_so_a_one_percent_gate_holds(model_file, weather):
    gate = [PHOTO, "--device", "pi4", "--max-slowdown", 1, "--json", "--against", model_file]
    assert json.loads(command("bench", model_file, *gate))["comparison"]["slowdown"] == 0
    command("bench", weather[0] / "model.int8.tflite", *gate, status=1)


@pytest.mark.parametrize("board", BOARDS)
def test_the_runtime_takes_within_one_percent_of_its_instruction_baseline(board):
    """After a change that is meant, run this with EDGECLS_NEW_BASELINE=1 and commit the file."""
    file = STORED / ("model.int8.onnx" if board == "pi-32bit-trixie" else "model.int8.tflite")
    (count,) = count_instructions(prepare(find_profile(board)), [file], [PHOTO] * 10)
    baseline = json.loads(BASELINE.read_text())
    if "EDGECLS_NEW_BASELINE" in os.environ:
        baseline[board] = count.instructions
        BASELINE.write_text(json.dumps(baseline, indent=2) + "\n")
    allowance = 0.01 * baseline[board]["total"]
    for stage, instructions in count.instructions.items():
        assert abs(instructions - baseline[board][stage]) <= allowance, stage
