"""Messages and progress bars, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

# No markup, since class and file names may hold brackets. Set `console.quiet` for silence.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)

_SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Give `report(done, status)`. A terminal shows a bar, and a log gets a line now and then."""
    bar = Progress(
        TextColumn(title, markup=False),
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=4,
    )
    if console.is_terminal:
        with bar:
            task = bar.add_task("", total=total)
            yield lambda done, status: bar.update(task, completed=done, description=status)
        return

    last_line = monotonic()
    first: tuple[float, int] | None = None  # the first step includes tracing, so time from there

    def log(done: int, status: str) -> None:
        nonlocal first, last_line
        now = monotonic()
        first = first or (now, done)
        if now - last_line > _SECONDS_BETWEEN_LINES and done > first[1]:
            left = timedelta(seconds=round((now - first[0]) / (done - first[1]) * (total - done)))
            say(f"{title} {done / total:4.0%}  {status}  {left} left")
            last_line = now

    yield log


def summarize(model: Any) -> None:
    """A line a layer. Keras's own summary takes up to four."""
    table = Table("layer", "output", Column("parameters", justify="right"), box=None)
    for layer in model.layers:
        shape = "×".join(map(str, layer.output.shape[1:]))
        table.add_row(layer.name, shape, f"{layer.count_params():,}")
    table.add_row(model.name, "", f"{model.count_params():,}", style="bold")
    console.print(table)
