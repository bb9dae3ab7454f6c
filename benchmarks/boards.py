"""The `auto` models on emulated boards: their labels, and their instructions beside the baseline's.

python benchmarks/boards.py FOLDER

FOLDER is the --out of `auto.py`.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from edgecls_devices import find_profile
from edgecls_devices.emulation import count_instructions, prepare
from edgecls_devices.emulation.counting import MAX_PICTURES, run_marked
from harness import data_folder, one_network, pictures_by_size, print_header, print_row

BOARDS = ["pi3", "pi4", "pi5", "pi-32bit"]
BASELINE = """
import os, sys
wheels, model, flag, interpolation, *photos = sys.argv[1:]
sys.path.append(wheels)
import cv2, numpy as np
from ai_edge_litert.interpreter import Interpreter
cv2.setNumThreads(1)
engine = Interpreter(model, num_threads=1)
engine.allocate_tensors()
first, last = engine.get_input_details()[0]["index"], engine.get_output_details()[0]["index"]
size = tuple(engine.get_input_details()[0]["shape"][2:0:-1])
for path in photos[:1] + photos:
    content = np.fromfile(path, np.uint8)
    os.getppid()
    picture = cv2.imdecode(content, getattr(cv2, flag))
    pixels = cv2.resize(picture, size, interpolation=getattr(cv2, interpolation))
    engine.set_tensor(first, pixels[None])
    engine.invoke()
    engine.get_tensor(last).argmax()
    os.getppid()
"""


def labels(model, photos, *flags):
    command = [sys.executable, "-m", "edgecls", "predict", model, photos, "--json", *flags]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return np.array([json.loads(line)["label"] for line in lines])


def opencv_for_arm(wheels):
    if not wheels.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", wheels]
        arm = ["--only-binary=:all:", "--platform=manylinux2014_aarch64", "--python-version=3.11"]
        subprocess.run([*pip, *arm, "opencv-python-headless<4.12"], check=True)  # for NumPy 1
    return wheels


def baseline_instructions(
    emulator, model, photos, wheels, how=("IMREAD_COLOR_RGB", "INTER_LINEAR")
):
    wheels = opencv_for_arm(wheels)
    _, marks = run_marked(emulator, ["-c", BASELINE, *map(str, (wheels, model, *how, *photos))])
    return np.diff(marks)[2::2].mean()


def picture_kinds(emulator, model, folder):
    """The same model behind our decoding and resizing, and behind OpenCV's."""
    print_header("Picture", "Ours", "OpenCV", "OpenCV, reduced and `INTER_AREA`")
    for name, (content, factor) in pictures_by_size().items():
        (path := folder / "picture").write_bytes(content)
        (ours,) = count_instructions(emulator, [model], [path])
        reduced = f"IMREAD_REDUCED_COLOR_{factor}" if factor > 1 else "IMREAD_COLOR_RGB"
        ways = ("IMREAD_COLOR_RGB", "INTER_LINEAR"), (reduced, "INTER_AREA")
        counts = (
            baseline_instructions(emulator, model, [path], folder / "arm", how) for how in ways
        )
        total = ours.instructions["total"]
        print_row(name, f"{total / 1e6:.1f} M", *(f"{count / total:.2f}×" for count in counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    print_header("Device", "Same label as on this machine")
    model, photos = (
        folder / "weather-seed0/export/model.int8.tflite",
        data_folder() / "weather/test",
    )
    here = labels(model, photos)
    for board in BOARDS:
        print_row(
            board, f"{(labels(model, photos, '--device', board) == here).sum()} of {len(here)}"
        )

    print_header("Data", "Baseline", "Ours, by seed", "Fewer by")
    emulator = prepare(find_profile("pi4"))
    for name in "weather", "catsdogs", "grocery":
        every = sorted(data_folder().glob(f"{name}/test/*/*"))
        some = [every[n] for n in np.linspace(0, len(every) - 1, MAX_PICTURES).round().astype(int)]
        baseline = baseline_instructions(
            emulator, folder / f"baseline-{name}.tflite", some, folder / "arm"
        )
        models = sorted(folder.glob(f"{name}-seed*/export/model.int8.tflite"))
        ours = [count.instructions["total"] for count in count_instructions(emulator, models, some)]
        by_seed = ", ".join(f"{count / 1e6:.1f} M" for count in ours)
        print_row(name, f"{baseline / 1e6:.1f} M", by_seed, f"{baseline / np.mean(ours):.2f}×")
    # One network, since OpenCV's side would run only the main one of a pair.
    picture_kinds(emulator, one_network(folder, "weather", 64), folder)


if __name__ == "__main__":
    main()
