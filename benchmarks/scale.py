"""Default training at grocery's size, and at ten times its photos and its classes.

python benchmarks/scale.py [--out FOLDER] [CASE ...]

The photos are random parts of grocery's. Beyond its 81 classes, a class is one of them with its
colours exchanged or inverted.
"""

import json
import random
import shutil
import subprocess
import time
from itertools import permutations, product

import numpy as np
from PIL import Image

from harness import EDGECLS, data_folder, own_megabytes, print_header, print_row, run_cases

RECOLOURINGS = list(product([0, 255], permutations(range(3))))


def make_photos(out, count, classes, split="train"):
    if (folder := out / f"grocery-{count}-in-{classes}").exists():
        return folder
    kinds, chance = sorted(data_folder().glob("grocery/train/*")), random.Random(0)
    chance.shuffle(kinds)
    for target in range(classes):
        colouring, kind = divmod(target, len(kinds))
        source = data_folder() / "grocery" / split / kinds[kind].name
        originals, (inverted, order) = sorted(source.iterdir()), RECOLOURINGS[colouring]
        (home := out / "partial" / f"{kinds[kind].name} {colouring}").mkdir(parents=True)
        for number in range(count // classes):
            image = Image.open(originals[number % len(originals)]).convert("RGB")
            left, top, right, bottom = (0.3 * chance.random() * side for side in image.size * 2)
            part = image.crop((left, top, image.width - right, image.height - bottom))
            pixels = np.asarray(part)[..., order] ^ np.uint8(inverted)
            Image.fromarray(pixels).save(home / f"{number}.jpg", quality=90)
    return (out / "partial").rename(folder)


def minutes_and_megabytes(*words):
    """The memory is the peak of what is not file cache."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen([*EDGECLS, *map(str, words)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, own_megabytes(process.pid))
            time.sleep(0.1)
    failed = ", failed" if process.returncode else ""
    return f"{(time.perf_counter() - began) / 60:.1f} min{failed}", f"{peak:,.0f} MB"


def measure(out, count, classes):
    folder, test = make_photos(out, count, classes), make_photos(out, 1620, classes, "test")
    shutil.rmtree(run := out / f"{folder.name}-run", ignore_errors=True)
    training = minutes_and_megabytes("train", folder, "--test", test, "--out", run)
    exporting = minutes_and_megabytes("export", run, "--int8")
    metrics = json.loads((run / "run.json").read_text())["metrics"]
    accuracies = (f"{metrics[f'{name}_accuracy']:.1%}" for name in ("expected", "test"))
    print_row(f"{count:,}", classes, *training, *exporting, *accuracies)


def usual(out):
    measure(out, 2430, 81)


def ten_times(out):
    measure(out, 24_300, 810)


if __name__ == "__main__":
    print_header(
        "Photos", "Classes", "Train", "Its memory", "Export", "Its memory", "Expected", "Test"
    )
    run_cases(__doc__, usual, ten_times)
