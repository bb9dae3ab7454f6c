"""The plots that the `plot` extra adds to the runtime."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from edgecls.arrays import Floats
from edgecls.display.numbers import natural_order, roughly
from edgecls.system.files import atomic_write

_MOST_POINTS = 20_000


def plot_stages(
    names: Sequence[str], bars: Sequence[tuple[str, dict[str, float]]], unit: str, path: Path
) -> None:
    """A bar for each timing, split into its stages."""
    figure = Figure((8, 1.4 + 0.35 * len(bars)), layout="constrained")
    axes = figure.subplots()
    rows, left = range(len(bars)), np.zeros(len(bars))
    for stage in names:
        widths = [stages[stage] for _, stages in bars]
        drawn = axes.barh(rows, widths, left=left, label=stage)
        left = left + widths
    axes.bar_label(drawn, [f" {roughly(total)}" for total in left])
    axes.set_yticks(rows, [name for name, _ in bars], parse_math=False)
    axes.set(xlabel=f"photo to label, {unit}", xlim=(0, 1.12 * left.max()))
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=len(names), frameon=False)
    save(figure, path)


def plot_codes(codes: Floats, labels: NDArray[np.str_], path: Path) -> None:
    """Along the two directions in which the codes vary most, or as they are if they have two."""
    points, axis = codes[:: 1 + len(codes) // _MOST_POINTS], "code"
    labels = labels[:: 1 + len(codes) // _MOST_POINTS]
    if codes.shape[1] > 2:
        centred, axis = points - points.mean(axis=0), "principal component"
        points = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    x, y = np.pad(points, ((0, 0), (0, 2 - points.shape[1]))).T
    figure = Figure((7.5, 6), layout="constrained")
    axes = figure.subplots()
    names = sorted(set(labels.tolist()), key=natural_order)
    colours = colormaps["tab10" if len(names) <= 10 else "tab20"]
    size = 30 if len(x) < 300 else 5
    dots = [
        axes.scatter(x[labels == name], y[labels == name], size, color=colours(n % colours.N), lw=0)
        for n, name in enumerate(names)
    ]
    axes.set(xlabel=f"{axis} 1", ylabel=f"{axis} 2", title=f"{len(codes):,} codes")
    if any(names) and len(names) <= colours.N:
        legend = figure.legend(
            dots, names, loc="outside right upper", markerscale=(40 / size) ** 0.5
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the font lacks
        figure.savefig(file, format=path.suffix[1:], dpi=110)
