"""A bar for each timing, split into its stages."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from edgecls.files import atomic_write
from edgecls.latency.timing import STAGES


def plot_stages(bars: Sequence[tuple[str, dict[str, float]]], unit: str, path: Path) -> None:
    figure = Figure((8, 1.4 + 0.35 * len(bars)), layout="constrained")
    axes = figure.subplots()
    rows, left = range(len(bars)), np.zeros(len(bars))
    for stage in STAGES:
        widths = [stages[stage] for _, stages in bars]
        drawn = axes.barh(rows, widths, left=left, label=stage)
        left = left + widths
    axes.bar_label(drawn, [f" {total:.3g}" for total in left])
    axes.set_yticks(rows, [name for name, _ in bars], parse_math=False)
    axes.set(xlabel=f"photo to label, {unit}", xlim=(0, 1.12 * left.max()))
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=len(STAGES), frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=110)
