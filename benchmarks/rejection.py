"""Rejection and the expected accuracy, with default settings and int8 files.

python benchmarks/rejection.py [--out FOLDER] [CASE ...]

Runs that are already in --out are used again, and `auto.py` shares them.
"""

import shutil
from time import perf_counter

import numpy as np
from PIL import Image

from edgecls import evaluate, load, read_dataset
from edgecls.engines.litert import open_session
from edgecls.model import Stage
from edgecls_export.targets import tflite
from fixed_cameras import CASES, write_case
from harness import (
    DOOR,
    FASHION,
    data_folder,
    described,
    exported,
    print_header,
    print_row,
    run_cases,
)
from peers import as_bytes

PHOTO_SETS = "weather", "catsdogs", "grocery"


def percent(share):
    return "-" if share is None else f"{share:.1%}"


def rejected(model, pictures):
    return np.mean([result.label is None for result in model.predict_many(list(pictures))])


def test_pictures(data):
    return read_dataset(data).splits["test"].pictures


def blank_frames():
    """Black, grey, white, and noise of two kinds, at a camera's size and at a tenth of it."""
    random = np.random.default_rng(0)
    for shape in (480, 640, 3), (48, 64, 3):
        yield from (np.full(shape, level, np.uint8) for level in (0, 64, 128, 192, 255))
        yield random.integers(0, 256, shape, np.uint8)
        for level, sigma in (10, 4), (128, 20), (128, 60):
            noise = random.normal(level, sigma, shape[:2]).clip(0, 255).astype(np.uint8)
            yield np.asarray(Image.fromarray(noise).convert("RGB"))


def without_rejection(model):
    """The same networks, less the operations that only the unfamiliarity needs."""

    def scores_alone(content):
        unpacked = tflite.unpack(content)
        graph = unpacked.subgraphs[0]
        graph.outputs, kept = graph.outputs[:1], []
        needed = set(graph.outputs)
        for operator in reversed(graph.operators):
            if needed & set(operator.outputs):
                kept.insert(0, operator)
                needed.update(operator.inputs)
        graph.operators = kept
        return open_session(tflite.pack(unpacked), 1)

    plain = load(model.path, always_label=True)
    plain.infer = scores_alone(model.file.content)
    if model.quick:  # which then passes on only what it is unsure of
        first, familiar = scores_alone(model.file.attachment("quick.tflite")), np.zeros(1)
        plain.quick = Stage(model.quick.input, lambda x: first(x) | {"unfamiliarity": familiar})
    return plain


def cost(model, pictures):
    """The share that rejection adds, from encoded bytes to a label. The median of many turns."""
    photos, ratios = [as_bytes(each) for each in pictures[:: 1 + len(pictures) // 200]], []
    plain = without_rejection(model)
    for start in list(range(0, len(photos), 20)) * 10:
        seconds = {}
        for each in (model, plain)[:: 1 if len(ratios) % 2 else -1]:
            each.predict(photos[0])
            began = perf_counter()
            for photo in photos[start : start + 20]:
                each.predict(photo)
            seconds[each] = perf_counter() - began
        ratios.append(seconds[model] / seconds[plain])
    return np.median(ratios) - 1


def data_sets(out):
    print_header(
        *("Data", "Expected accuracy", "Test accuracy", "Own rejected", "Others rejected"),
        *("Blanks rejected", "Cost", "Chosen"),
    )
    for name in *PHOTO_SETS, "meter", "mnist":
        model, data = load(exported(out, f"{name}-seed0", name)), data_folder() / name
        others = [data_folder() / n for n in PHOTO_SETS if n != name and name in PHOTO_SETS]
        others += [FASHION] if name == "mnist" else []
        scores, frames = evaluate(model, data), list(blank_frames())
        print_row(
            name,
            "{expected_accuracy:.1%} ({expected_low:.1%} to {expected_high:.1%})".format_map(
                model.manifest.metrics
            ),
            percent(scores.accuracy),
            percent(scores.rejected),
            ", ".join(f"{o.name} {percent(rejected(model, test_pictures(o)))}" for o in others),
            f"{rejected(model, frames) * len(frames):.0f} of {len(frames)}",
            percent(cost(model, test_pictures(data))),
            described(model),
        )


def left_out(out):
    print_header("Trained on", "Class left out", "Rejected", "Own rejected")
    for name, missing in [("weather", "sunrise")]:
        if not (data := out / f"{name}-less-one").exists():
            ignored = shutil.ignore_patterns(missing)
            shutil.copytree(data_folder() / name / "train", data, ignore=ignored)
        model = load(exported(out, f"{name}-without-{missing}", data))
        scores = evaluate(model, data_folder() / name)
        print_row(name, missing, percent(scores.unknown["rejected"]), percent(scores.rejected))


def fixed_cameras(out):
    print_header("Camera", "Tried on", "Right", "Wrong", "No label", "Expected accuracy")
    door = data_folder() / "garage/door"
    cases = {"door": [door], "door-cropped": [door, "--crop", DOOR]}
    cases |= {name: [write_case(name, out / "cameras")] for name in CASES}
    for name, (root, *flags) in cases.items():
        model = load(exported(out, name, root / "train", *flags))
        for part in sorted(set(root.iterdir()) - {root / "train"}, reverse=True):
            outcomes = evaluate(model, part).outcomes
            right, none = np.mean([(each.is_right, each.rejected) for each in outcomes], axis=0)
            shares = right, abs(1 - right - none), none
            expected = model.manifest.metrics.get("expected_accuracy")
            print_row(name, part.name, *map(percent, (*shares, expected)))


if __name__ == "__main__":
    run_cases(__doc__, data_sets, left_out, fixed_cameras)
