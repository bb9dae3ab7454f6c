"""Every feature, from Python and the command line, beside a script for the same job and model.

PYTHONPATH=tests python benchmarks/speed.py [--out FOLDER] [CASE ...]

A ratio is the script's time over ours, so above 1 is faster. `ULTRALYTICS_PYTHON` names a Python
that has Ultralytics, and adds it to the comparison.
"""

import compileall
import io
import json
import os
import subprocess
import zipfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import by_hand
import edgecls
from harness import (
    BY_HAND,
    DOOR,
    EDGECLS,
    data_folder,
    exported,
    large_photos,
    many_photos,
    one_network,
    pictures_by_size,
    print_header,
    print_row,
    run_cases,
)
from racing import compare, process, quick, report, seconds
from speed_of_training import TRAINING_CASES

cv2.setNumThreads(1)


def weather(out):
    return one_network(out, "weather", 64)


def catsdogs(out):
    return one_network(out, "catsdogs", 176)


def mlp(out):
    return exported(out, "mlp-mnist", "mnist", "--arch", "mlp")


def pictures(out):
    model = edgecls.load(weather(out))
    run, size = by_hand.bare_engine(model.path)

    def opencv(source, interpolation, flag=cv2.IMREAD_COLOR_RGB):
        if isinstance(source, bytes):
            source = cv2.imdecode(np.frombuffer(source, np.uint8), flag)
        return run(cv2.resize(source, size, interpolation=interpolation)).argmax()

    sources = {name: content for name, (content, _) in pictures_by_size().items()}
    sources["1080p array"] = np.asarray(Image.open(io.BytesIO(sources["1080p JPEG"])))
    for name, source in sources.items():
        peers = [("OpenCV, `INTER_AREA`", cv2.INTER_AREA)]
        if name in ("12 MP JPEG", "1080p JPEG"):
            reduced = cv2.IMREAD_REDUCED_COLOR_8
            peers = [
                ("OpenCV", cv2.INTER_LINEAR),
                ("OpenCV, reduced", cv2.INTER_LINEAR, reduced),
                ("OpenCV, reduced, `INTER_AREA`", cv2.INTER_AREA, reduced),
            ]
        for beside, *how in peers:
            ways = partial(model.predict, source), partial(opencv, source, *how)
            compare(name, beside, *ways, clock=quick, rounds=15)


def arrays(out):
    for name, path in ("catsdogs' model", catsdogs(out)), ("`mlp`", mlp(out)):
        model, (run, _) = edgecls.load(path), by_hand.bare_engine(path)
        pixels = np.random.default_rng(0).integers(0, 256, model.manifest.input.shape, np.uint8)
        ways = partial(model.predict, pixels), lambda run=run, x=pixels: run(x).argmax()
        compare(f"A ready array, {name}", "Bare LiteRT", *ways, clock=quick, rounds=21)


def batches(out):
    model = edgecls.load(catsdogs(out))
    paths = sorted(many_photos(out, 3000).glob("*/*"))
    ways = (lambda n=n: sum(1 for _ in model.predict_many(paths, n)) for n in (2, 1))
    compare("`predict_many`, 3,000 photos", "One thread", *ways, rounds=1)
    for count, folder, rounds in (
        (500, data_folder() / "catsdogs/test/cats", 3),
        (3000, many_photos(out, 3000), 1),
    ):
        ways = (
            process(*w, model.path, folder)
            for w in ([*EDGECLS, "predict"], [*BY_HAND, "label_folder"])
        )
        compare(f"`predict FOLDER`, {count:,} photos", "An OpenCV script", *ways, rounds=rounds)


def evaluating(out):
    model, folder = edgecls.load(mlp(out)), data_folder() / "mnist"
    mnist = edgecls.read_dataset(folder)
    test = mnist.splits["test"].pictures, mnist.splits["test"].targets
    ways = (
        lambda: partial(edgecls.evaluate, edgecls.load(model.path), mnist),
        lambda: partial(by_hand.accuracy, by_hand.bare_engine(model.path)[0], *test),
    )
    # Loaded afresh each round: where the weights land in memory moves the time by a tenth.
    name = "`evaluate`, MNIST, Python"
    compare(name, "A LiteRT loop", *ways, clock=lambda load: seconds(load()), rounds=15)
    ways = (
        process(*w, model.path, folder)
        for w in ([*EDGECLS, "evaluate"], [*BY_HAND, "evaluate_mnist"])
    )
    compare("`evaluate`, MNIST, command", "A LiteRT script", *ways, rounds=9)


def starting(out):
    given = weather(out), min(data_folder().glob("catsdogs/test/cats/*"))
    ways = process(*EDGECLS, "predict", *given), process(*BY_HAND, "first_label", *given)
    compare("`predict`, start to first label", "A Pillow script", *ways, rounds=31)
    peak = subprocess.check_output(
        ["/usr/bin/time", "-f", "%M", *ways[0].args[0]], stderr=subprocess.STDOUT
    )
    print_row("Its peak memory", "", f"{int(peak.split()[-1]) / 1024:.0f} MB", "")


def checking(out):
    for name, folder, rounds in [
        ("300 photos of 300 px", many_photos(out, 300), 5),
        ("3,000 photos of 300 px", many_photos(out, 3000), 3),
        ("30,000 photos of 300 px", many_photos(out, 30_000), 1),
        ("50 photos of 1080p", large_photos(out), 5),
    ]:
        ways = partial(edgecls.check, folder), partial(by_hand.find_duplicates, folder)
        compare(f"`check`, {name}, Python", "Pillow", *ways, rounds=rounds)
        ways = process(*EDGECLS, "check", folder), process(*BY_HAND, "find_duplicates", folder)
        compare(f"`check`, {name}, command", "A Pillow script", *ways, rounds=rounds)


def videos(out):
    model, still = weather(out), data_folder() / "formats/cameras/jolla.jpg"
    for name, size, frames in (
        ("480p.mp4", "640x480", 900),
        ("1080p.mp4", "1920x1080", 300),
        ("1080p.mjpeg", "1920x1080", 300),
    ):
        if not (path := out / name).exists():
            pan = f"scale=2400:-2,zoompan=z=1.3:x=on/2:d={frames}:s={size}"
            process("ffmpeg", "-i", still, "-vf", pan, "-q:v", 4, "-pix_fmt", "yuvj420p", path)()
        ways = (
            process(*EDGECLS, "predict", model, path),
            process(*BY_HAND, "label_video", model, path),
        )
        compare(f"`predict`, {frames} frames of {name}", "An OpenCV script", *ways, rounds=3)
    with redirect_stdout(io.StringIO()):
        loaded = edgecls.load(model)
        ours = seconds(lambda: sum(1 for _ in edgecls.watch(loaded, out / "480p.mp4")))
        theirs = seconds(partial(by_hand.label_video, model, out / "480p.mp4"))
    report("`watch`, 900 frames of 480p.mp4", "An OpenCV loop", ours, theirs / ours)


def _freshly_loaded(paths, load):
    """Where the weights land in memory moves the time by a tenth, so each round loads them anew."""
    label = load()
    return seconds(lambda: [*map(label, paths)])


def _folder_of_photos(name, model, folder):
    """One at a time from Python, and then all of them with the command."""
    paths = [path for path in sorted(folder.rglob("*.*")) if cv2.haveImageReader(str(path))][:200]
    loads = lambda: edgecls.load(model).predict, partial(by_hand.with_opencv, model)
    title = f"{name}, {len(paths)} photos, Python"
    compare(title, "OpenCV", *loads, clock=partial(_freshly_loaded, paths), rounds=9)
    ways = (process(*w, model, folder) for w in ([*EDGECLS, "predict"], [*BY_HAND, "label_files"]))
    count = sum(1 for _ in folder.rglob("*.*"))
    compare(f"{name}, {count:,} photos, command", "An OpenCV script", *ways, rounds=3)


def rejecting(out):
    """The door's model is one network, and rejects every night frame."""
    door = exported(out, "door-cropped", "garage/door/train", "--crop", DOOR)
    _folder_of_photos("Rejection, 640×360", door, data_folder() / "garage/door/night")
    _folder_of_photos("Rejection, 1080p", door, large_photos(out))


def two_stages(out):
    pair = exported(out, "catsdogs-seed0", "catsdogs")
    _folder_of_photos("Two stages, 300 px", pair, data_folder() / "catsdogs/test")
    _folder_of_photos("Two stages, 1080p", pair, large_photos(out))


def defects(out):
    model = exported(out, "bottle-seed0", "defects/bottle")
    _folder_of_photos("Defects, 448 px", model, data_folder() / "defects/bottle/test")
    _folder_of_photos("Defects, 1080p", model, large_photos(out))


def scenes(out):
    """Three regions. `scenes.py` has live cameras, where a still view is skipped."""
    door = exported(out, "door-cropped", "garage/door/train", "--crop", DOOR)
    for name, folder, (width, height) in (
        ("640×360", data_folder() / "garage/door/other-day", (640, 360)),
        ("1080p", large_photos(out), (1920, 1080)),
    ):
        crops = [[left * width // 4, height // 4, width // 4, height // 2] for left in range(3)]
        tables = (f"[regions.{crop[0]}]\nmodel = '{door}'\ncrop = {crop}\n" for crop in crops)
        (path := out / "three.toml").write_text("".join(tables))
        regions, paths = json.dumps([[str(door), c] for c in crops]), sorted(folder.glob("*/*"))

        def by_script(regions=regions):
            label = by_hand.region_labeller(regions)
            return lambda photo: label(cv2.imread(photo, cv2.IMREAD_COLOR_RGB))

        loads = lambda path=path: edgecls.load_scene(path).predict, by_script
        title = f"A scene, {name}, {len(paths)} photos"
        clock = partial(_freshly_loaded, paths)
        compare(f"{title}, Python", "OpenCV", *loads, clock=clock, rounds=9)
        ways = (
            process(*EDGECLS, "predict", path, folder),
            process(*BY_HAND, "label_regions", regions, folder),
        )
        compare(f"{title}, command", "An OpenCV script", *ways, rounds=3)


def comparing(out):
    new, old = (exported(out, f"catsdogs-seed{n}", "catsdogs", "--seed", n) for n in (1, 0))

    def against(folder):
        scores = (edgecls.evaluate(edgecls.load(each), folder) for each in (old, new))
        return edgecls.Comparison.of(*scores).verdict

    for name, folder in (
        ("1,000 photos of 300 px", data_folder() / "catsdogs/test"),
        ("50 of 1080p", large_photos(out)),
    ):
        title = f"`evaluate --against`, {name}"
        ways = partial(against, folder), partial(by_hand.compare_models, new, old, folder)
        compare(f"{title}, Python", "OpenCV", *ways, rounds=1)
        ways = (
            process(*EDGECLS, "evaluate", new, folder, "--against", old),
            process(*BY_HAND, "compare_models", new, old, folder),
        )
        compare(f"{title}, command", "An OpenCV script", *ways, rounds=1)


def encoding(out):
    model = edgecls.load(
        exported(out, "deep-autoencoder-mnist", "mnist", "--arch", "deep-autoencoder")
    )
    encoder, folder = (
        zipfile.ZipFile(model.path).extract("encoder.tflite", out),
        data_folder() / "mnist",
    )
    compare(
        "`encode`, MNIST's 10,000",
        "A LiteRT script",
        process(
            *EDGECLS, "encode", model.path, folder, "--split", "test", "--out", out / "codes.npy"
        ),
        process(*BY_HAND, "encode_mnist", encoder, folder, out / "codes.npy"),
        rounds=9,
    )


def foreign(out):
    path = data_folder() / "models/coral/mobilenet_v1_0.5_160_quant.tflite"
    photo = min(data_folder().glob("catsdogs/test/cats/*"))
    ways = partial(edgecls.load(path).predict, photo), partial(by_hand.with_pillow(path), photo)
    compare("Another tool's model, 300 px", "Pillow", *ways, clock=quick, rounds=15)


def ultralytics(out):
    if not (python := os.environ.get("ULTRALYTICS_PYTHON")):
        return
    for name, path in ("weather", weather(out)), ("catsdogs", catsdogs(out)):
        folder, model = data_folder() / name / "test", edgecls.load(path)
        paths = [p for p in sorted(folder.glob("*/*")) if p.read_bytes().startswith(b"\xff\xd8")]
        printed = subprocess.check_output([python, BY_HAND[1], "ultralytics", folder, out])
        ours = np.median(
            [seconds(lambda m=model, p=paths: [*map(m.predict, p)]) for _ in range(3)]
        ) / len(paths)
        ratio = float(printed.split()[-1]) / 1000 / ours
        report(f"A {name} photo, from its path", "Ultralytics", ours, ratio)


if __name__ == "__main__":
    compileall.compile_dir(Path(edgecls.__file__).parent, quiet=1)  # as an install does
    print_header(
        "Work",
        "Beside",
        "Ours",
        "Speed",
    )
    cases = pictures, arrays, batches, evaluating, starting, checking, videos, encoding, foreign
    cases += rejecting, two_stages, defects, scenes, comparing, *TRAINING_CASES
    run_cases(__doc__, *cases, ultralytics)
