"""Models on a microcontroller, an NPU and in a browser, and one that is brought from elsewhere.

PYTHONPATH=tests python benchmarks/elsewhere.py [--out FOLDER] [CASE ...]
"""

import re
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from playwright.sync_api import sync_playwright

import mobilenetv3
import webpage
from edgecls import evaluate, load, read_dataset
from edgecls.preprocessing import InputSpec
from edgecls_export import export
from edgecls_export.micro.interpreter import least_arena, open_session
from edgecls_train.backend import keras, layers
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.data.examples import decode_split, sample_of
from edgecls_train.fit.batches import classify
from edgecls_train.fit.inference import outputs_of
from edgecls_train.fit.loop import fit
from edgecls_train.fit.recipe import Recipe
from edgecls_train.run.checkpoints import Checkpoints
from harness import (
    DOOR,
    data_folder,
    described,
    edgecls,
    exported,
    print_header,
    print_row,
    run_cases,
)
from peers import as_bytes
from processes import program

PROFILE = """
description = "The budget of MLPerf Tiny's person detector"
model = ""
core = "xtensa-lx7"
system = ""
costs_per_ms = 2.4e5
basis = "the ESP32-S3's estimates"
ram_kb = 104
flash_kb = 333
"""
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]


def micro(out):
    """Within MLPerf Tiny's budget, run in TFLite Micro."""
    (out / "mlperf.toml").write_text(PROFILE)
    print_header(
        *("Data", "Accuracy", "Agreement", "Own rejected", "Others rejected", "Flash", "RAM"),
        *("Operations off the NPU", "Network"),
    )
    for name, other in ("weather", "catsdogs"), ("meter", "catsdogs"), ("catsdogs", "weather"):
        run = out / f"{name}-micro"
        if not (path := run / "export/model.micro.tflite").exists():
            edgecls("train", data_folder() / name, "--out", run, "--device", out / "mlperf.toml")
            edgecls("export", run, "--format", "micro")
        content = path.read_bytes()
        session = open_session(content, arena := least_arena(content))
        model = load(path).through(lambda _, session=session: session)
        scores, others = evaluate(model, data_folder() / name), _test_split(other).pictures
        _compile_header(path.parent)
        print_row(
            name,
            f"{scores.accuracy:.1%}",
            f"{model.manifest.metrics['agreement']:.1%}",
            f"{scores.rejected:.1%}",
            f"{other} {np.mean([each.label is None for each in model.predict_many(others)]):.0%}",
            f"{len(content):,}",
            f"{arena:,}",
            _off_the_npu(path),
            described(model),
        )


def person_detector(out):
    """MLPerf Tiny's architecture, MobileNetV1 0.25 at 96 px, from scratch on catsdogs, in float."""
    keras.utils.set_random_seed(0)
    spec, splits = InputSpec(96, 96, 3), read_dataset(data_folder() / "catsdogs").splits
    training, test = (decode_split(splits[name], spec, name) for name in ("train", "test"))
    body = keras.applications.MobileNet(spec.shape, 0.25, weights=None, classes=2)
    for layer in body.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.9
    pixels = keras.Input(spec.shape)
    model = keras.Model(pixels, body(layers.Rescaling(1 / 127.5, -1)(pixels)))
    views = Augmentation(flip=True, zoom=0.1, shear=10, shift=0.05)
    recipe = Recipe(steps=0, epochs=50, batch_size=32, learning_rate=3e-3, augmentation=views)
    kept = Checkpoints(out / "person-detector")
    kept.folder.mkdir(parents=True, exist_ok=True)
    fit(model, classify(2, 0.05), recipe, training, None, 0, kept.stage("Training"))
    print(f"Accuracy {np.mean(outputs_of(model, test).argmax(axis=1) == test.targets):.1%}")


def browser(out):
    """The manual's page, beside the runtime."""
    print_header("Model", "Photos", "The runtime's label")
    cases = {
        "weather": (exported(out, "weather-seed0", "weather"), "weather/test"),
        "The door, cropped": (
            exported(out, "door-cropped", "garage/door/train", "--crop", DOOR),
            "garage/door/other-day",
        ),
    }
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = webpage.install(Path(name))
        chromium = playwright.chromium.launch(executable_path=program("chromium"))
        for title, (path, data) in cases.items():
            photos = sorted((data_folder() / data).glob("*/*"))
            wanted = [each.label or "unfamiliar" for each in load(path).predict_many(photos)]
            with webpage.labeller(chromium.new_page(), folder, path.with_suffix(".onnx")) as label:
                same = np.equal([*map(label, photos)], wanted)
            print_row(title, len(photos), f"{same.mean():.1%}")


def hard_swish(out):
    """MobileNetV3-Small with a head for catsdogs, through `export --int8`."""
    catsdogs = data_folder() / "catsdogs"
    training = read_dataset(catsdogs).splits["train"]
    if not (path := out / "mobilenetv3.keras").exists():
        mobilenetv3.classifier(160, sample_of(training, 600, 5)).save(path)
    print_header("Calibration photos", "Float", "int8", "Agreement", "On test photos", "Seconds")
    for count in 128, 512:
        with tempfile.TemporaryDirectory() as folder:
            photos = sample_of(training, 2 * count, 1)  # export verifies on half
            for number, photo in enumerate(photos.pictures):
                (home := Path(folder, ("cats", "dogs")[photos.targets[number]])).mkdir(
                    exist_ok=True
                )
                (home / f"{number}.jpg").write_bytes(as_bytes(photo))
            start, place = perf_counter(), out / f"mobilenetv3-{count}"
            options = {"data": folder, "normalize": "imagenet", "formats": ["tflite"], "out": place}
            agreement = export(path, int8=True, **options).variants[-1].metrics["agreement"]
        seconds, test = perf_counter() - start, _test_split("catsdogs")
        was, now = (
            np.array([each.probabilities.argmax() for each in model.predict_many(test.pictures)])
            for model in (load(place / f"model.{each}.tflite") for each in ("fp32", "int8"))
        )
        shares = np.mean(was == test.targets), np.mean(now == test.targets), agreement
        print_row(
            count, *(f"{each:.1%}" for each in (*shares, np.mean(was == now))), round(seconds)
        )


def _test_split(name):
    return read_dataset(data_folder() / name).splits["test"]


def _off_the_npu(path):
    with tempfile.TemporaryDirectory() as folder:
        command = [program("vela"), path, "--accelerator-config", "ethos-u55-64"]
        said = subprocess.check_output([*command, "--output-dir", folder], text=True)
    return re.search(r"CPU operators = (\d+)", said)[1]


def _compile_header(folder):
    for language in "c", "c++":
        command = ["arm-none-eabi-gcc", "-mcpu=cortex-m7", "-O2", *WARNINGS, f"-x{language}", "-c"]
        source = b'#include "model.h"\n'
        subprocess.run([*command, "-", "-o/dev/null"], input=source, cwd=folder, check=True)


if __name__ == "__main__":
    run_cases(__doc__, micro, person_detector, browser, hard_swish)
