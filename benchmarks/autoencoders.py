"""What the int8 autoencoders are good for on MNIST: codes, denoising and anomalies.

python benchmarks/autoencoders.py [--out FOLDER] [codes] [denoise] [anomaly]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from edgecls import evaluate, load, read_dataset
from edgecls_export import export
from edgecls_train import train
from harness import data_folder, print_header, print_row

FORMATS = ("tflite", "onnx")


def exported(out, name, **options):
    run = train(data_folder() / "mnist", out=out / name, resume=True, **options)
    return export(run, int8=True).folder


def codes(out, mnist):
    folder = exported(out, "codes", arch="deep-autoencoder")
    train, test = mnist.splits["train"], mnist.splits["test"]
    for suffix in FORMATS:
        model = load(folder / f"model.int8.{suffix}")
        known, asked = ([model.encode(p) for p in split.pictures] for split in (train, test))
        accuracy = KNeighborsClassifier(1).fit(known, train.targets).score(asked, test.targets)
        print_row(f"Nearest neighbour on {model.code_size} codes", suffix, f"{accuracy:.2%}")


def denoise(out, mnist):
    for arch in "deep-autoencoder", "conv-autoencoder":
        folder = exported(out, f"denoise-{arch}", arch=arch, denoise=True)
        for suffix in FORMATS:
            scores = evaluate(load(folder / f"model.int8.{suffix}"), mnist, noise=0.3)
            print_row(f"`{arch}`, noise of 0.3", suffix, f"{scores.gain_db:+.2f} dB")


def anomaly(out, mnist):
    figures = {suffix: [] for suffix in FORMATS}
    for digit in mnist.labels:
        folder = exported(out, f"normal-{digit}", arch="deep-autoencoder", normal=digit)
        for suffix in FORMATS:
            models = [load(folder / f"model.{p}.{suffix}") for p in ("int8", "fp32")]
            labels = (
                [r.label for r in m.predict_many(mnist.splits["test"].pictures)] for m in models
            )
            scores = evaluate(models[0], mnist)
            agreement = np.equal(*labels).mean()
            figures[suffix].append((scores.auroc, agreement, scores.detected, scores.false_alarms))
    names = ("AUROC", "Agreement with float", "Anomalies found", "False alarms")
    for suffix, rows in figures.items():
        for name, values in zip(names, np.transpose(rows), strict=True):
            print_row(
                name, suffix, f"{values.mean():.4f} ({values.min():.4f} to {values.max():.4f})"
            )


def main():
    cases = {case.__name__: case for case in (codes, denoise, anomaly)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    out = arguments.out or Path(tempfile.mkdtemp(prefix="edgecls-benchmark-"))
    print_header("Figure", "Format", "int8")
    for name in arguments.cases or cases:
        cases[name](out, read_dataset(data_folder() / "mnist"))


if __name__ == "__main__":
    main()
