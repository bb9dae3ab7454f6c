"""Training that is killed again and again, and training on ten times the photos.

python benchmarks/long_runs.py [--out FOLDER] [kills] [scale]
"""

import json
import random
import shutil
import subprocess
import time
from itertools import pairwise

import numpy as np

import edgecls
from harness import (
    EDGECLS,
    data_folder,
    many_photos,
    own_megabytes,
    print_header,
    print_row,
    run_cases,
)

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
KILLS = {"train": 12, "export": 8}


def saved_steps(run):
    """Epochs, search steps and exported precisions, by the files that record them."""
    steps = set(run.glob("export/.staging/*.json"))
    for path in run.glob(".training/*.npz"):
        with np.load(path) as stored:
            history = json.loads(stored["history"].item()) if "history" in stored else [path]
        steps |= {(path, number) for number in range(len(history))}
    return steps


def kills(out):
    """Each process is killed at a random moment: most of them after its start-up."""
    chance, runs = random.Random(0), [out / "undisturbed", out / "killed"]
    for run in runs:
        shutil.rmtree(run, ignore_errors=True)
    train = [*EDGECLS, "train", data_folder() / "weather", "--resume", "--out"]
    export = [*EDGECLS, "export", "--int8", "--fp16"]
    subprocess.run([*train, runs[0]], check=True, **QUIET)
    subprocess.run([*export, runs[0]], check=True, **QUIET)
    run, killed, lost = runs[1], 0, 0
    for name, command, latest in ("train", [*train, run], 20), ("export", [*export, run], 13):
        for _ in range(KILLS[name]):
            before = saved_steps(run)
            with subprocess.Popen(command, **QUIET) as process:
                try:
                    process.wait(chance.uniform(4, latest))
                    assert process.returncode == 0
                except subprocess.TimeoutExpired:
                    process.kill()
                    killed += 1
            done = (run / ("run.json" if name == "train" else "export/fastest.json")).exists()
            lost += 0 if done else len(before - saved_steps(run))
            for path in run.glob("export/model.*"):
                edgecls.load(path)
        subprocess.run(command, check=True, **QUIET)
    photos = sorted(data_folder().glob("weather/test/*/*"))
    models = (edgecls.load(run / "export/model.int8.tflite") for run in runs)
    scores = ([result.probabilities for result in model.predict_many(photos)] for model in models)
    print_row("Kills", killed)
    print_row("Finished steps that were lost", lost)
    print_row("Largest difference from an undisturbed run's scores", np.ptp(list(scores), 0).max())


def scale(out):
    for count in 3000, 30_000:
        shutil.rmtree(run := out / f"scale-{count}", ignore_errors=True)
        flags = ["--arch", "tiny", "--size", "96", "--epochs", "3", "--out", run]
        peak, saves = 0, set()
        with subprocess.Popen([*EDGECLS, "train", many_photos(out, count), *flags], **QUIET) as p:
            while p.poll() is None:
                peak = max(peak, own_megabytes(p.pid))
                saves |= {path.stat().st_mtime for path in run.glob(".training/*.npz")}
                time.sleep(0.02)
        epoch = min(later - earlier for earlier, later in pairwise(sorted(saves)))
        print_row(f"{count:,} photos", f"{epoch:.1f} s an epoch, {peak:.0f} MB at the peak")


if __name__ == "__main__":
    print_header("Figure", "Result")
    run_cases(__doc__, kills, scale)
