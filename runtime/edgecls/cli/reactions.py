"""What `predict` does with an answer besides printing it."""

import math
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from edgecls.outputs.text import Record

if TYPE_CHECKING:
    from edgecls.model import Model
    from edgecls.streams import Frame

_SECONDS_BETWEEN_SAVES = 1.0  # of a live source, whose next frame is all but the same


class Answer(NamedTuple):
    about: Record
    result: Any
    frame: "Frame | None" = None
    changed: bool = True


Reaction = Callable[[Answer, Record], None]


def chosen_reactions(model: "Model", flags: dict[str, Any], stack: ExitStack) -> list[Reaction]:
    if flags["save"] and model.labels and not flags["min_score"]:
        raise click.UsageError("--save keeps what scores under --min-score. Try --min-score 0.8.")
    if flags["heatmaps"] and model.labels:
        raise click.UsageError("--heatmaps is for autoencoders, and this is a classifier.")
    chosen: list[Reaction] = []
    if flags["on_change"] or flags["webhook"]:
        from edgecls.outputs.delivery import command_action, webhook_action

        # Leave by the same way as after Ctrl-C, so that no command outlives its time limit.
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, before)
        for flag, make in ("on_change", command_action), ("webhook", webhook_action):
            if flags[flag]:
                chosen.append(_on_change(stack.enter_context(make(flags[flag]))))
    if flags["save"]:
        chosen.append(_saver(flags["save"], flags["save_limit"]))
    if flags["heatmaps"]:
        chosen.append(_heat_mapper(flags["heatmaps"], flags["save_limit"]))
    return chosen


def _on_change(action: Callable[[Record, bool], None]) -> Reaction:
    def react(answer: Answer, record: Record) -> None:
        if answer.changed:
            action(record, bool(answer.frame and answer.frame.live))

    return react


def _saver(folder: Path, limit_mb: float) -> Reaction:
    from edgecls.datasets.collection import Collection
    from edgecls.tasks.autoencoder import ANOMALY

    collection, is_due = Collection(folder, limit_mb), _pacer()

    def save(answer: Answer, record: Record) -> None:
        wanted = record["label"] == ANOMALY if "mse" in record else record["label"] is None
        if wanted and is_due(answer):
            file = Path(record["input"])
            if answer.frame:
                collection.add(answer.frame.picture, answer.result.label)
            elif not collection.holds(content := file.read_bytes()):
                collection.add(content, answer.result.label, file.suffix or ".png")

    return save


def _heat_mapper(folder: Path, limit_mb: float) -> Reaction:
    from edgecls.datasets.collection import Collection
    from edgecls.display.montage import heat_map
    from edgecls.preprocessing.decode import encode
    from edgecls.tasks.autoencoder import ANOMALY

    collection, is_due = Collection(folder, limit_mb), _pacer()

    def draw(answer: Answer, record: Record) -> None:
        if "frame" not in record or (record["label"] == ANOMALY and is_due(answer)):
            stem = Path(record["input"]).stem + (f"-{record['frame']}" if "frame" in record else "")
            collection.add(encode(heat_map(answer.result), "PNG"), None, stem=stem)

    return draw


def _pacer() -> Callable[[Answer], bool]:
    last = -math.inf

    def is_due(answer: Answer) -> bool:
        nonlocal last
        if answer.frame and answer.frame.live:
            if answer.frame.arrived < last + _SECONDS_BETWEEN_SAVES:
                return False
            last = answer.frame.arrived
        return True

    return is_due
