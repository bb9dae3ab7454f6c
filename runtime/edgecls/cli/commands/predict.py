import os
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgecls.cli import emulated, options
from edgecls.display import printing
from edgecls.errors import StreamError
from edgecls.outputs import Setting, open_outputs
from edgecls.outputs.options import ACTIONS, FOR_STREAMS, OutputOptions
from edgecls.streams.names import stream_kind
from edgecls.system.files import is_scene
from edgecls.system.terminal import say

if TYPE_CHECKING:
    from edgecls.scene import Scene
    from edgecls.streams import Sighting


@click.command("predict")
@options.model
@click.argument(
    "inputs", metavar="[INPUT]...", nargs=-1, type=click.Path(), callback=options.address
)
@options.outputs
@click.option(
    "--frames", type=options.whole(1), metavar="N", help="Stop after N frames of a camera or video."
)
@click.option(
    "--live/--every-frame",
    default=None,
    help="For frames on stdin: skip those that arrive while the model is busy, or label them "
    "all (default: chosen by their pace).",
)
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
    """Label images, a video or a camera.

    MODEL is a model file, an exported run or a scene file. INPUT is an image, a folder, a video,
    picamera, usb, an rtsp:// or http:// address, or - to read an image or MJPEG from stdin. You can
    leave it out if the scene names a camera.

    An image that is unlike the training images gets no label. A defect detector or an autoencoder
    says normal or anomaly. An unreadable image is reported and skipped, and the exit status is then
    1.

    \b
    Example:
      edgecls predict model.int8.tflite photo.jpg
      edgecls predict model.int8.tflite photos/ --csv > labels.csv
      edgecls predict model.int8.tflite picamera --smooth 5 --changes
      edgecls predict garage.toml --changes
    """
    from edgecls.scenefile import load_scene, require_regions

    flags = options.given(flags)
    if not (inputs or is_scene(model)):
        raise click.UsageError("Give an INPUT after MODEL: an image, a folder or a camera.")
    streams = not inputs or any(map(stream_kind, inputs))
    asked = [name for name in FOR_STREAMS if name in flags] + (["frames"] if frames else [])
    if asked and not streams:
        raise click.UsageError(f"--{asked[0].replace('_', '-')} is for streams.")
    emulated.continue_on(device)
    scene = require_regions(load_scene(model, **loading))
    if not (inputs or "camera" in scene.options):
        raise click.UsageError(f"Give an INPUT, or name a camera in {model}.")
    unused = [] if streams else [*FOR_STREAMS]
    if inputs and "camera" in scene.options:  # something is being tried, and nobody must act on it
        unused += ["camera", *ACTIONS]
        if streams and (silent := sorted(scene.options.keys() & set(ACTIONS) - flags.keys())):
            say(f"The scene's {', '.join(silent)}: not used, since INPUT replaces its camera.")
    settings = scene.settings(flags, unused)
    inputs = inputs or (settings.pop("camera"),)
    how = OutputOptions(**settings)
    if how.heatmaps:
        options.check_apart(Path(how.heatmaps), "--heatmaps", inputs)
    scene = scene.with_min_score(how.min_score)
    failed = False
    try:
        with ExitStack() as stack:
            if how.on_change or how.mqtt:
                stack.enter_context(_closing_on_sigterm())
            send = stack.enter_context(open_outputs(Setting(how, lambda: scene, streams, {}, [])))
            for seen in stack.enter_context(closing(_sightings(scene, inputs, how, frames, live))):
                failed |= bool(seen.result.error)
                send(seen)
    except KeyboardInterrupt:  # a camera has no other end, so click's "Aborted!" would mislead
        say("Stopped.")
        failed = True
    if failed:
        raise click.exceptions.Exit(1)
    if sys.stderr.isatty():  # scripts call this too often to be told
        printing.print_next("serve", model)


@contextmanager
def _closing_on_sigterm() -> Iterator[None]:
    """Leave as after Ctrl-C, so that the outputs are closed."""
    import signal

    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _sightings(
    scene: "Scene", inputs: tuple[str, ...], how: OutputOptions, most: int | None, live: bool | None
) -> Generator["Sighting", None, None]:
    for is_stream, names in groupby(inputs, lambda name: bool(stream_kind(name))):
        if not is_stream:
            yield from _of_files(scene, list(names), how)
        for name in names if is_stream else ():
            yield from _of_stream(scene, name, how, most, live)


def _of_files(scene: "Scene", files: list[str], how: OutputOptions) -> Iterator["Sighting"]:
    from edgecls.streams.sighting import Sighting

    if any(map(os.path.isdir, files)):
        from edgecls.datasets.folders import expand_folders

        files = expand_folders(files, [Path(each) for each in (how.save, how.heatmaps) if each])
    for file, answers in zip(files, scene.predict_many(files), strict=True):
        if isinstance(answers, dict):
            yield from (Sighting(file, result, region=name) for name, result in answers.items())
        else:
            yield Sighting(file, answers)


def _of_stream(
    scene: "Scene", name: str, how: OutputOptions, most: int | None, live: bool | None
) -> Iterator["Sighting"]:
    from edgecls.preprocessing.unreadable import Unreadable
    from edgecls.streams import Sighting, open_stream
    from edgecls.streams.watcher import Watcher

    with open_stream(name, scene.camera_spec, live) as stream:
        still = name == "-" and stream.is_one_picture()
        try:
            for sightings in islice(Watcher(scene, **how.watching).follow(stream), most):
                yield from (replace(s, numbered=False) for s in sightings) if still else sightings
        except StreamError as error:
            yield Sighting(stream.name, Unreadable(str(error)))
