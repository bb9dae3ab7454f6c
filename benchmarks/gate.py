"""How far the latency gate can be trusted, with another core kept busy.

python benchmarks/gate.py

It gates a model at 10% against itself, and one that is 25% slower against it, 20 times each.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from edgecls.latency import compare
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backend import keras, layers
from peers import write_int8

TIMES = 20
SLOWER = 25


def model_file(height, folder):
    """Both decode the camera frame at one scale, so the time grows steadily with `height`."""
    pixels = keras.Input((height, 128, 3))
    scores = ARCHITECTURES["tiny"].build(layers.Rescaling(1 / 255)(pixels), 4)
    return write_int8(keras.Model(pixels, scores), folder / f"{height}.tflite")


def slower_model(base, folder):
    low, high = 128, 240
    while True:
        height = (low + high) // 2
        file = model_file(height, folder)
        slowdown = compare(file, base).slowdown
        if abs(slowdown - SLOWER) < 1.5 or high - low < 3:
            return file, slowdown
        low, high = (height, high) if slowdown < SLOWER else (low, height)


def passes(model, base):
    words = ["bench", model, "--against", base, "--max-slowdown", "10", "--duration", "0.1"]
    result = subprocess.run([sys.executable, "-m", "edgecls", *words], capture_output=True)
    if result.returncode and b"over --max-slowdown" not in result.stderr:
        sys.exit(result.stderr.decode())
    return result.returncode == 0


def main():
    folder = Path(tempfile.mkdtemp(prefix="edgecls-benchmark-"))
    base = model_file(128, folder)
    slower, slowdown = slower_model(base, folder)
    load = "import numpy as np\na = np.ones(1 << 23)\nwhile True: a.copy()"  # it evicts caches too
    with subprocess.Popen([sys.executable, "-c", load]) as busy:
        try:
            same = sum(passes(base, base) for _ in range(TIMES))
            caught = sum(not passes(slower, base) for _ in range(TIMES))
        finally:
            busy.kill()
    print(f"Against itself: passed {same} of {TIMES}.")
    print(f"{slowdown:.1f}% slower: failed {caught} of {TIMES}.")
    return 0 if same == caught == TIMES else 1


if __name__ == "__main__":
    sys.exit(main())
