import os
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgecls.cli import emulated, options
from edgecls.cli.reactions import Answer, chosen_reactions
from edgecls.display import printing
from edgecls.errors import StreamError
from edgecls.outputs import text
from edgecls.streams.names import stream_kind

if TYPE_CHECKING:
    from edgecls.model import Model


@dataclass(frozen=True)
class _Watching:
    fps: float | None
    smooth: int
    frames: int | None
    live: bool | None
    min_score: float


@click.command("predict")
@options.model
@options.inputs
@click.option("--top", type=click.IntRange(min=1), help="Labels to list [1; 5 in JSON].")
@options.min_score
@options.fps
@options.smooth
@click.option("--frames", type=click.IntRange(min=1), metavar="N", help="Stop a stream after N.")
@click.option("--live/--every-frame", default=None, help="Skip stale frames on stdin, or never.")
@click.option("--changes", is_flag=True, help="Print a frame only if its label is new.")
@click.option("--on-change", metavar="COMMAND", help="Run this then, with $EDGECLS_LABEL set.")
@click.option(
    "--webhook", metavar="URL", callback=options.address, help="POST the answer there then."
)
@click.option("--save", type=options.path, metavar="DIR", help="File what is under --min-score.")
@options.save_limit
@click.option("--heatmaps", type=options.path, metavar="DIR", help="Draw where anomalies are.")
@options.loading
@emulated.device
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def command(model: Path, inputs: tuple[str, ...], loading: dict[str, Any], **flags: Any) -> None:
    """Label pictures, videos and cameras.

    MODEL is a model file or an export folder. INPUT is a picture, a folder, a video, picamera, usb,
    an rtsp:// or http:// address, or - for a picture or MJPEG on stdin. A bad picture is reported,
    the rest go on, and the exit status is 1. An autoencoder answers normal or anomaly.

    \b
    Example:
      edgecls predict model.int8.tflite photo.jpg
      edgecls predict model.int8.tflite photos/ --csv > labels.csv
      edgecls predict model.int8.tflite picamera --smooth 5 --changes
    """
    from edgecls.model import load

    watching = _Watching(*(flags[name] for name in _Watching.__annotations__))
    streams = any(map(stream_kind, inputs))
    for_streams = ("fps", "frames", "changes", "on_change", "webhook")
    if not streams and (watching.smooth > 1 or any(flags[name] for name in for_streams)):
        raise click.UsageError(
            "--fps, --smooth, --frames, --changes, --on-change and --webhook are for streams."
        )
    if flags["as_json"] and flags["as_csv"]:
        raise click.UsageError("Choose one of --json and --csv.")
    emulated.continue_on(flags["device"])
    loaded = load(model, **loading)
    top = flags["top"] or (5 if flags["as_json"] else 1)
    write: text.Writer = printing.print_json if flags["as_json"] else text.print_line
    outputs = [folder for folder in (flags["save"], flags["heatmaps"]) if folder]
    if flags["heatmaps"]:
        options.check_apart(flags["heatmaps"], "--heatmaps", inputs)
    failed = False
    with ExitStack() as stack:
        reactions = chosen_reactions(loaded, flags, stack)
        if flags["as_csv"]:
            write = text.csv_writer(min(top, len(loaded.labels)), streams)
        for answer in stack.enter_context(closing(_answers(loaded, inputs, watching, outputs))):
            record = answer.about | answer.result.to_json(top, watching.min_score)
            failed |= "error" in record
            if answer.changed or "error" in record or not flags["changes"]:
                write(record)
            for react in () if "error" in record else reactions:
                react(answer, record)
    if failed:
        raise click.exceptions.Exit(1)
    if sys.stderr.isatty():  # scripts call this too often to be told
        printing.print_next("serve", model)


def _answers(
    model: "Model", inputs: tuple[str, ...], watching: _Watching, outputs: list[Path]
) -> Generator[Answer, None, None]:
    for is_stream, names in groupby(inputs, lambda name: bool(stream_kind(name))):
        if is_stream:
            for name in names:
                yield from _watched(model, name, watching)
        else:
            files = list(names)
            if any(map(os.path.isdir, files)):
                from edgecls.datasets.folders import expand_folders

                files = expand_folders(files, leaving_out=outputs)
            for name, result in zip(files, model.predict_many(files), strict=True):
                yield Answer({"input": name}, result)


def _watched(model: "Model", name: str, how: _Watching) -> Iterator[Answer]:
    from edgecls.streams import open_stream, watch
    from edgecls.tasks.results import Unreadable

    with open_stream(name, model.manifest.input, how.live) as stream:
        still = name == "-" and stream.is_one_picture()
        sightings = watch(model, stream, how.fps, how.smooth, how.min_score)
        try:
            for seen in islice(sightings, how.frames):
                where = {"frame": seen.frame.index, "seconds": round(seen.frame.seconds or 0, 3)}
                about = {"input": stream.name, **({} if still else where)}
                yield Answer(about, seen.result, seen.frame, seen.changed)
        except StreamError as error:
            yield Answer({"input": stream.name}, Unreadable(str(error)))
