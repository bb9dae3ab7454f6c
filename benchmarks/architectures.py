"""Train each from-scratch network with its defaults, and score its int8 files on the test split.

python benchmarks/architectures.py [--out FOLDER] [--epochs N] [ARCHITECTURE ...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from edgecls import load, read_dataset
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from harness import data_folder, edgecls, print_header, print_row, train_and_export

CASES = [
    ("mlp", "mnist", "accuracy", 0.984),
    ("cnn", "catsdogs", "accuracy", 0.74),
    ("cnn", "catsdogs-npy", "accuracy", 0.74),
    ("resnet18", "weather", "accuracy", 0.92),
    ("autoencoder", "mnist", "mse", 0.0100),
    ("deep-autoencoder", "mnist", "mse", 0.0068),
]


def save_as_npy(source: Path, folder: Path) -> Path:
    folder.mkdir()
    for name, split in read_dataset(source).splits.items():
        pixels = [preprocess(picture, InputSpec(40, 40, 3)) for picture in split.pictures]
        np.save(folder / f"{name}_feature.npy", pixels)
        np.save(folder / f"{name}_label.npy", split.targets)
    return folder


def bytes_and_array_agreement(model_file: Path, data: Path) -> float:
    """How often a photo's scaled decode and its full-size pixels get the same label."""
    model = load(model_file)
    same = []
    for path in read_dataset(data).splits["test"].pictures:
        frame = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
        same.append(model.predict(path.read_bytes()).guess == model.predict(frame).guess)
    return float(np.mean(same))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*")
    parser.add_argument("--out", type=Path, help="where to keep the runs")
    parser.add_argument("--epochs", type=int, help="in place of each network's default")
    arguments = parser.parse_args()
    length = ["--epochs", arguments.epochs] if arguments.epochs else []
    out = arguments.out or Path(tempfile.mkdtemp(prefix="edgecls-benchmark-"))
    out.mkdir(parents=True, exist_ok=True)

    met, notes = True, []
    print_header("Network", "Data", "Parameters", "Goal", "TFLite", "ONNX", "Train + export")
    for architecture, name, metric, goal in CASES:
        if arguments.architectures and architecture not in arguments.architectures:
            continue
        data, run = data_folder() / name.removesuffix("-npy"), out / f"{architecture}-{name}"
        if name.endswith("-npy"):
            data = save_as_npy(data, out / name)
        minutes = train_and_export(data, run, "--arch", architecture, *length)
        files = [run / "export" / f"model.int8.{suffix}" for suffix in ("tflite", "onnx")]
        figures = [edgecls("evaluate", file, data)[metric] for file in files]
        met &= max(figures) <= goal if metric == "mse" else min(figures) >= goal
        shown = [f"MSE {x:.4f}" if metric == "mse" else f"{x:.1%}" for x in (goal, *figures)]
        parameters = edgecls("inspect", files[0])["parameters"]
        print_row(f"`{architecture}`", name, f"{parameters:,}", *shown, f"{minutes:.1f} min")
        if name == "weather":
            agreement = bytes_and_array_agreement(files[0], data)
            met &= agreement >= 0.99
            notes.append(f"JPEG bytes and full-size arrays agree on {agreement:.1%} of weather.")
    print("", *notes, f"The runs are in {out}.", sep="\n")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
