"""`edgecls train DATA` with no flags, beside the baseline's pipeline, from photo to label.

python benchmarks/auto.py [--out FOLDER] [--seeds N] [CASE ...]

A run or a baseline that is already in --out is used again, so a long benchmark can be resumed.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from edgecls import Scene, load, read_dataset
from edgecls.latency.timing import lap, was_passed_on
from edgecls_train.data.examples import balanced_order
from harness import FASHION, data_folder, described, print_header, print_row, train_and_export
from peers import as_bytes, baseline_pipelines, train_baseline

CASES = {
    "weather": ("weather",),
    "catsdogs": ("catsdogs",),
    "grocery": ("grocery",),
    "meter": ("meter",),
    "mnist": ("mnist",),
    "weather-effort": ("weather", "--effort", 4),
    "catsdogs-effort": ("catsdogs", "--effort", 4),
    "grocery-effort": ("grocery", "--effort", 4),
    "weather-accuracy": ("weather", "--prefer", "accuracy"),
    "catsdogs-accuracy": ("catsdogs", "--prefer", "accuracy"),
    "weather-v4": ("weather", "--arch", "mobilenetv4"),
    "catsdogs-v4": ("catsdogs", "--arch", "mobilenetv4"),
    "fashion": ("fashion",),
    "weather-20": ("weather-20",),
    "catsdogs-20": ("catsdogs-20",),
    "fashion-20": ("fashion-20",),
    "catsdogs-20to1": ("catsdogs-20to1",),
}
TIMED_PICTURES, TIMED_ROUNDS = 300, 5


def find_data(name, out):
    """A data set, or a copy whose training split is cut to 20 a class or to a 20:1 imbalance."""
    base, _, cut = name.partition("-")
    source = FASHION if base == "fashion" else data_folder() / base
    if not cut or (out / name).exists():
        return out / name if cut else source
    dataset = read_dataset(source)
    train, test = dataset.splits["train"], dataset.splits["test"]
    order = balanced_order(train.targets, seed=0)
    rare, common = order[train.targets[order] == 0], order[train.targets[order] > 0]
    kept = (
        order[: 20 * len(dataset.labels)] if cut == "20" else [*rare[: len(common) // 20], *common]
    )
    for part, split, positions in ("train", train, kept), ("test", test, range(len(test))):
        for position in positions:
            folder = out / name / part / dataset.labels[split.targets[position]]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{position}.img").write_bytes(as_bytes(split.pictures[position]))
    return out / name


def trained(data, run, flags):
    """The minutes that the run took."""
    note = run / "minutes.json"
    if not note.exists():
        shutil.rmtree(run, ignore_errors=True)
        note.write_text(json.dumps(train_and_export(data, run, *flags)))
    return json.loads(note.read_text())


def mean_ms(pipelines, photos):
    """The pipelines take turns over the photos, and each keeps its median round."""
    rounds = {name: [] for name in pipelines}
    for _ in range(TIMED_ROUNDS):
        for name, label in pipelines.items():
            start = perf_counter()
            for photo in photos:
                label(photo)
            rounds[name].append(1000 * (perf_counter() - start) / len(photos))
    return {name: np.median(times) for name, times in rounds.items()}


def calibration_error(scores, right, bins=15):
    binned = np.minimum((scores * bins).astype(int), bins - 1)
    return np.abs(np.bincount(binned, scores - right)).sum() / len(scores)


def passed_on(model, photos):
    return np.mean([was_passed_on(lap(Scene.of(model), photo)) for photo in photos])


def report(case, data, runs, minutes, baseline):
    test = read_dataset(data).splits["test"]
    photos = [as_bytes(picture) for picture in test.pictures]
    models = [load(run / "export" / "model.int8.tflite") for run in runs]
    figures = []
    for model in models:
        scores, in_float = (
            np.array([result.probabilities for result in each.predict_many(photos)])
            for each in (model, load(model.path.with_name("model.fp32.tflite")))
        )
        right = scores.argmax(axis=1) == test.targets
        agreement = np.mean(scores.argmax(axis=1) == in_float.argmax(axis=1))
        figures.append((right.mean(), agreement, calibration_error(scores.max(axis=1), right)))
    accuracy, agreement, error = np.mean(figures, axis=0)

    baselines = baseline_pipelines(baseline)
    # Without VNNI, OpenVINO's int8 loses several points.
    baseline_accuracy = np.mean([baselines["LiteRT"](photo) for photo in photos] == test.targets)
    timed = photos[:: max(1, len(photos) // TIMED_PICTURES)]
    times = mean_ms(baselines | {model: model.predict for model in models}, timed)
    ours = np.mean([times[model] for model in models])
    chosen = [*map(described, models)]
    print_row(
        case,
        f"{accuracy:.2%}",
        f"{baseline_accuracy:.2%}",
        f"{ours:.3f}",
        *(f"{times[name] / ours:.2f}×" for name in baselines),
        f"{np.mean([passed_on(model, photos) for model in models]):.0%}",
        f"{agreement:.1%}",
        f"{error:.3f}",
        f"{np.mean(minutes):.1f}",
        "; ".join(dict.fromkeys(chosen)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)} [the first three]")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    out = arguments.out or Path(tempfile.mkdtemp(prefix="edgecls-benchmark-"))
    out.mkdir(parents=True, exist_ok=True)
    print_header(
        *("Case", "Accuracy", "Baseline's", "ms", "vs LiteRT", "vs OpenVINO", "vs our export"),
        *("Passed on", "int8 agreement", "ECE", "Minutes", "Chosen"),
    )
    for case in arguments.cases or list(CASES)[:3]:
        name, *flags = CASES[case]
        data, baseline = find_data(name, out), out / f"baseline-{name}.tflite"
        runs = [out / f"{case}-seed{seed}" for seed in range(arguments.seeds)]
        minutes = [trained(data, run, [*flags, "--seed", seed]) for seed, run in enumerate(runs)]
        report(
            case,
            data,
            runs,
            minutes,
            baseline if baseline.exists() else train_baseline(data, baseline),
        )


if __name__ == "__main__":
    main()
