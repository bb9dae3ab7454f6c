"""A run's plots and pictures."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from PIL import Image, ImageDraw

from edgecls.arrays import Floats, Pixels
from edgecls.display.montage import heat_map
from edgecls.display.plots import save
from edgecls.preprocessing.decode import encode
from edgecls.preprocessing.resize import preprocess, scaled_to, view_size
from edgecls.preprocessing.spec import Crop, InputSpec
from edgecls.tasks.scores.confusion import Confusion
from edgecls_train.data.examples import Examples
from edgecls_train.fit.loop import History, metric_in

_MOST_NAMED_CLASSES = 40
_VIEW_SIDE = 640

Points = tuple[list[float], list[float]]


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


def draw_frontier(axes: Axes, edge: Points, winner: Points) -> None:
    """Last, since it adds the legend."""
    axes.step(*edge, where="post", color="grey", linewidth=1, zorder=0, label="best for its time")
    axes.scatter(*winner, s=220, marker="*", color="crimson", label="chosen", zorder=3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def frontier_axes(title: str, quality: str, device: str) -> tuple[Figure, Axes]:
    """For a search's candidates, by their quality and their time."""
    figure = Figure((9.5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.set(ylabel=quality, title=title)
    axes.set_xlabel(f"estimated mean ms from photo to label on {device}", parse_math=False)
    _logarithmic(axes)
    axes.grid(alpha=0.3)
    return figure, axes


def plot_scores(rows: Mapping[str, Floats], threshold: float, path: Path) -> None:
    """A dot for each picture's anomaly score, in a row for each kind of picture."""
    figure = Figure((8, 1 + 0.55 * len(rows)), layout="constrained")
    axes, random = figure.subplots(), np.random.default_rng(0)
    for row, scores in enumerate(rows.values()):
        colours = np.where(scores > threshold, "crimson", "tab:blue")
        axes.scatter(scores, row + random.uniform(-0.25, 0.25, len(scores)), 10, colours, alpha=0.6)
    axes.axvline(threshold, color="black", linewidth=1)
    axes.set(xlabel="score; the line is the threshold", ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), list(rows))
    _logarithmic(axes)
    save(figure, path)


def _logarithmic(axes: Axes) -> None:
    """Its x axis, with plain numbers."""
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def plot_confusion(scores: Confusion, split: str, path: Path) -> None:
    counts, classes = scores.confusion, len(scores.labels)
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    side = min(3.5 + 0.35 * classes, 16)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    title = f"{scores.accuracy or 0:.1%} of {scores.count:,} {split} images"
    axes.set(xlabel="predicted", ylabel="true", title=title)
    if classes <= _MOST_NAMED_CLASSES:
        numbers = [str(number) for number in range(1, classes + 1)]
        names = [
            f"{_drawable(label)}  {n}" for label, n in zip(scores.labels, numbers, strict=True)
        ]
        axes.set_xticks(range(classes), numbers)
        axes.set_yticks(range(classes), names, parse_math=False)
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    save(figure, path)


def _drawable(label: str) -> str:
    """Nothing, if the font would draw boxes for it. The report has each number's class."""
    glyphs = get_font(findfont(FontProperties())).get_charmap()
    short = label if len(label) <= 24 else f"{label[:11]}…{label[-12:]}"
    return short if all(ord(letter) in glyphs for letter in short) else ""


def draw_attention(examples: Examples, spec: InputSpec, heat: Floats, parts: list[Crop]) -> bytes:
    """A JPEG of the model's view, red where it looks, with `parts` outlined."""
    (source,) = examples[:1].originals()
    size = scaled_to(view_size(source, spec), _VIEW_SIDE)
    view = preprocess(source, replace(spec, width=size[0], height=size[1], channels=3))
    glow = np.asarray(Image.fromarray(heat).resize(size, Image.Resampling.BICUBIC)).clip(0, 1)
    image = Image.fromarray(heat_map(view, 0.5 * glow[..., None] ** 2))
    draw = ImageDraw.Draw(image)
    for number, (left, top, wide, high) in enumerate(parts, 1):
        box = (np.array([left, top, left + wide, top + high]) * (size * 2)).tolist()
        draw.rectangle(box, outline="yellow", width=2)
        draw.text((box[0] + 5, box[1] + 2), str(number), "yellow", font_size=18)
    return encode(np.asarray(image), "JPEG")


def plot_reconstructions(originals: Pixels, outputs: Floats, path: Path) -> None:
    figure = Figure((1 + len(originals), 2.3), layout="constrained")
    rows: dict[str, Any] = {"original": originals / 255, "rebuilt": outputs}
    for axes, (name, pictures) in zip(figure.subplots(2), rows.items(), strict=True):
        axes.imshow(np.hstack(list(pictures)), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[], ylabel=name)
    save(figure, path)
