"""What the int8 autoencoders are good for on MNIST: codes, denoising and anomalies.

python benchmarks/autoencoders.py [--out FOLDER] [codes] [denoise] [anomaly]
"""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from edgecls import evaluate, load, read_dataset
from harness import data_folder, exported, print_header, print_row, run_cases

FORMATS = ("tflite", "onnx")


def trained(out, name, *flags):
    return exported(out, name, "mnist", *flags).parent, read_dataset(data_folder() / "mnist")


def codes(out):
    folder, mnist = trained(out, "deep-autoencoder", "--arch", "deep-autoencoder")
    train, test = mnist.splits["train"], mnist.splits["test"]
    for suffix in FORMATS:
        model = load(folder / f"model.int8.{suffix}")
        known, asked = ([model.encode(p) for p in split.pictures] for split in (train, test))
        accuracy = KNeighborsClassifier(1).fit(known, train.targets).score(asked, test.targets)
        print_row(f"Nearest neighbour on {model.code_size} codes", suffix, f"{accuracy:.2%}")


def denoise(out):
    for arch in "deep-autoencoder", "conv-autoencoder":
        folder, mnist = trained(out, f"denoise-{arch}", "--arch", arch, "--denoise")
        for suffix in FORMATS:
            scores = evaluate(load(folder / f"model.int8.{suffix}"), mnist, noise=0.3)
            print_row(f"`{arch}`, noise of 0.3", suffix, f"{scores.gain_db:+.2f} dB")


def anomaly(out):
    figures = {suffix: [] for suffix in FORMATS}
    for digit in range(10):
        flags = "--arch", "deep-autoencoder", "--normal", digit
        folder, mnist = trained(out, f"normal-{digit}", *flags)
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


if __name__ == "__main__":
    print_header("Figure", "Format", "int8")
    run_cases(__doc__, codes, denoise, anomaly)
