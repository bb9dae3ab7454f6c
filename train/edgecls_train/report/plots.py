"""A run's pictures: curves, the confusion matrix and reconstructions."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgecls.arrays import Floats, Pixels
from edgecls.display.plots import save
from edgecls.tasks.scores.classification import ClassifierScores
from edgecls_train.fit.loop import History, metric_in

_MOST_NAMED_CLASSES = 40


def plot_curves(history: History, path: Path) -> None:
    figure = Figure((9, 3.5), layout="constrained")
    epochs = [row["epoch"] for row in history]
    kept = min(history, key=lambda row: row["val_loss"])["epoch"]
    for axes, name in zip(figure.subplots(1, 2), (metric_in(history[0]), "loss"), strict=True):
        for key, label in (name, "training"), (f"val_{name}", "validation"):
            axes.plot(epochs, [row[key] for row in history], marker=".", label=label)
        axes.axvline(kept, color="grey", linestyle=":", label="weights kept")
        axes.set(xlabel="epoch", title=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    save(figure, path)


def plot_confusion(scores: ClassifierScores, split: str, path: Path) -> None:
    counts, classes = scores.confusion, len(scores.labels)
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    side = min(3.5 + 0.35 * classes, 16)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    title = f"{scores.accuracy:.1%} of {scores.count:,} {split} pictures"
    axes.set(xlabel="predicted", ylabel="true", title=title)
    if classes <= _MOST_NAMED_CLASSES:
        names = [label[:24] for label in scores.labels]
        slant = 45 if max(map(len, names)) > 3 else 0
        axes.set_xticks(range(classes), names, rotation=slant, parse_math=False)
        axes.set_yticks(range(classes), names, parse_math=False)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    save(figure, path)


def plot_reconstructions(originals: Pixels, outputs: Floats, path: Path) -> None:
    figure = Figure((1 + len(originals), 2.3), layout="constrained")
    rows: dict[str, Any] = {"original": originals / 255, "rebuilt": outputs}
    for axes, (name, pictures) in zip(figure.subplots(2), rows.items(), strict=True):
        axes.imshow(np.hstack(list(pictures)), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[], ylabel=name)
    save(figure, path)
