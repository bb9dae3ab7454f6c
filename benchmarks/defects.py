"""Defect detectors with no flags, beside anomalib's PatchCore and PaDiM on ResNet-18.

python benchmarks/defects.py [--out FOLDER] [--seeds N] [--anomalib PYTHON] [SET ...]

PYTHON is that of an environment with anomalib, onnx and onnxscript. Runs and peers that are already
in --out are used again.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np

from auto import mean_ms, trained
from edgecls import evaluate, load, read_dataset
from edgecls.engines import onnxruntime
from edgecls.preprocessing.normalizations import IMAGENET_MEAN, IMAGENET_STD
from edgecls.tasks.scores.roc import area_under_roc
from edgecls_devices import find_profile
from edgecls_devices.emulation import count_instructions, prepare
from harness import data_folder, print_header, print_row
from peers import as_bytes, openvino_session

SETS = "bottle", "commutators", "cookies", "paper"
PEERS = "patchcore", "padim"
TIMED_PICTURES = 6


def peer_pipelines(path):
    """From a photo's bytes to its score, on each engine."""

    def pixels(photo):
        picture = cv2.imdecode(np.frombuffer(photo, np.uint8), cv2.IMREAD_COLOR_RGB)
        how = cv2.INTER_AREA if max(picture.shape) > 256 else cv2.INTER_LINEAR
        scaled = cv2.resize(picture, (256, 256), interpolation=how) / np.float32(255)
        return ((scaled - IMAGENET_MEAN) / IMAGENET_STD).astype(np.float32).transpose(2, 0, 1)

    vino, ort = openvino_session(path), onnxruntime.open_session(path.read_bytes(), 1)
    return {
        (path, "OpenVINO"): lambda photo: vino(pixels(photo)).item(),  # its buffer is reused
        (path, "ONNX Runtime"): lambda photo: ort(pixels(photo)),
    }


def report(name, data, runs, minutes, peers):
    dataset = read_dataset(data)
    test = dataset.splits["test"]
    photos = [as_bytes(each) for each in test.pictures]
    good = test.targets == dataset.labels.index("good")
    models = [load(run / "export/model.int8.tflite") for run in runs]
    scores = [evaluate(model, dataset) for model in models]
    same = [
        ours.label == in_float.label
        for model in models
        for ours, in_float in zip(
            model.predict_many(photos),
            load(model.path.with_name("model.fp32.tflite")).predict_many(photos),
            strict=True,
        )
    ]
    pipelines = {key: run for path in peers for key, run in peer_pipelines(path).items()}
    theirs = [np.ravel([*map(pipelines[path, "OpenVINO"], photos)]) for path in peers]
    times = mean_ms(pipelines | {model: model.predict for model in models}, photos[:TIMED_PICTURES])
    ours = np.mean([times[model] for model in models])
    fastest = [min(times[key] for key in pipelines if key[0] == path) for path in peers]
    (count,) = count_instructions(prepare(find_profile("pi4")), [models[0].path], test.pictures[:2])

    def mean(figure):
        return np.mean([getattr(each, figure) for each in scores])

    print_row(
        name,
        f"{mean('auroc'):.3f}",
        *([f"{area_under_roc(each[good], each[~good]):.3f}" for each in theirs] or "--"),
        f"{mean('pixel_auroc'):.3f}" if scores[0].pixel_auroc else "",
        f"{mean('detected'):.0%}",
        f"{mean('false_alarms') * good.sum():.1f} of {good.sum()}",
        f"{np.mean(same):.1%}",
        f"{ours:.1f}",
        *([f"{each / ours:.1f}×" for each in fastest] or "--"),
        f"{max(model.path.stat().st_size for model in models) / 1e6:.1f}",
        f"{count.instructions['total'] / 1e6:.0f} M",
        f"{np.mean(minutes):.1f}",
        "; ".join(dict.fromkeys(f"{m.manifest.architecture}, {m.manifest.input}" for m in models)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--anomalib")
    arguments = parser.parse_args()
    out = arguments.out or Path(tempfile.mkdtemp(prefix="edgecls-benchmark-"))
    out.mkdir(parents=True, exist_ok=True)
    print_header(
        *("Data", "AUROC", "PatchCore's", "PaDiM's", "Pixel AUROC", "Detected", "False alarms"),
        *("int8 agreement", "ms", "vs PatchCore", "vs PaDiM", "MB", "A72 instructions", "Minutes"),
        "Chosen",
    )
    for name in arguments.sets:
        data = data_folder() / "defects" / name
        runs = [out / f"{name}-seed{seed}" for seed in range(arguments.seeds)]
        minutes = [trained(data, run, ["--seed", seed]) for seed, run in enumerate(runs)]
        peers = [out / f"{name}-{peer}.onnx" for peer in PEERS]
        if arguments.anomalib and not peers[-1].exists():
            script = Path(__file__).with_name("anomalib_peers.py")
            subprocess.run(
                [arguments.anomalib, script, data / "train/good", out / name], check=True
            )
        report(name, data, runs, minutes, peers if peers[-1].exists() else [])


if __name__ == "__main__":
    main()
