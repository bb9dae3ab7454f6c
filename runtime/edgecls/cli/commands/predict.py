import os
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgecls.cli import emulated, options
from edgecls.display import printing
from edgecls.errors import StreamError
from edgecls.outputs import Setting, open_outputs
from edgecls.outputs.options import OutputOptions
from edgecls.streams.names import stream_kind

if TYPE_CHECKING:
    from edgecls.model import Model
    from edgecls.streams import Sighting


@click.command("predict")
@options.model
@options.inputs
@options.outputs
@click.option("--frames", type=click.IntRange(min=1), metavar="N", help="Stop a stream after N.")
@click.option("--live/--every-frame", default=None, help="Skip stale frames on stdin, or never.")
@options.loading
@emulated.device
def command(
    model: Path,
    inputs: tuple[str, ...],
    frames: int | None,
    live: bool | None,
    loading: dict[str, Any],
    device: str | None,
    **flags: Any,
) -> None:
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

    how, streams = OutputOptions(**options.given(flags)), any(map(stream_kind, inputs))
    for_streams = how.fps, how.smooth > 1, frames, how.changes, how.on_change, how.webhook
    if not streams and any(for_streams):
        raise click.UsageError(
            "--fps, --smooth, --frames, --changes, --on-change and --webhook are for streams."
        )
    if how.heatmaps:
        options.check_apart(Path(how.heatmaps), "--heatmaps", inputs)
    emulated.continue_on(device)
    loaded, failed = load(model, **loading).with_min_score(how.min_score), False
    with ExitStack() as stack:
        if how.on_change:  # leave as after Ctrl-C, so that no command outlives its time limit
            import signal

            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
        send = stack.enter_context(open_outputs(Setting(how, loaded.task, streams)))
        for seen in stack.enter_context(closing(_sightings(loaded, inputs, how, frames, live))):
            failed |= bool(seen.result.error)
            send(seen)
    if failed:
        raise click.exceptions.Exit(1)
    if sys.stderr.isatty():  # scripts call this too often to be told
        printing.print_next("serve", model)


def _sightings(
    model: "Model", inputs: tuple[str, ...], how: OutputOptions, most: int | None, live: bool | None
) -> Generator["Sighting", None, None]:
    for is_stream, names in groupby(inputs, lambda name: bool(stream_kind(name))):
        if not is_stream:
            yield from _of_files(model, list(names), how)
        for name in names if is_stream else ():
            yield from _of_stream(model, name, how, most, live)


def _of_files(model: "Model", files: list[str], how: OutputOptions) -> Iterator["Sighting"]:
    from edgecls.streams.sighting import Sighting

    if any(map(os.path.isdir, files)):
        from edgecls.datasets.folders import expand_folders

        files = expand_folders(files, [Path(each) for each in (how.save, how.heatmaps) if each])
    return map(Sighting, files, model.predict_many(files))


def _of_stream(
    model: "Model", name: str, how: OutputOptions, most: int | None, live: bool | None
) -> Iterator["Sighting"]:
    from edgecls.preprocessing.unreadable import Unreadable
    from edgecls.streams import Sighting, open_stream, watch

    with open_stream(name, model.manifest.input, live) as stream:
        still = name == "-" and stream.is_one_picture()
        try:
            for seen in islice(watch(model, stream, how.fps, how.smooth, how.min_score), most):
                yield replace(seen, numbered=False) if still else seen
        except StreamError as error:
            yield Sighting(stream.name, Unreadable(str(error)))
