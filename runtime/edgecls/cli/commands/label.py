import os
import sys
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.system.terminal import say


def _open_browser(link: str) -> None:
    if sys.stderr.isatty() and "SSH_CONNECTION" not in os.environ:
        click.launch(link)


@click.command("label")
@click.argument("data", type=options.path)
@click.option(
    "--model",
    type=options.path,
    metavar="MODEL",
    help="Start from this model's predictions, and show its mistakes first.",
)
@click.option(
    "--port", type=options.whole(0, 65535), metavar="N", help="The page's port (default: 8001)."
)
@click.option(
    "--host",
    help="The address to listen on. Use 0.0.0.0 to open the page on a phone (default: 127.0.0.1).",
)
@click.option(
    "--weights",
    type=click.Path(),
    metavar="FILE",
    help="To work offline: a .safetensors file of MobileNetV4's pretrained weights.",
)
def command(data: Path, **flags: Any) -> None:
    """Sort photos into classes, on a page in your browser.

    DATA is a folder of photos, class folders, or a mix of both. It may also be a video, whose
    frames are saved in NAME-frames/. The page shows groups of similar images, and learns from each
    group that you name. It moves the files into class folders, never changes or deletes one, and
    can undo every step.

    \b
    Example:
      edgecls label photos/
      edgecls label photos/ --model model.int8.tflite
      edgecls label walk.mp4
    """
    from edgecls_train import label

    done = label(data, on_ready=_open_browser, **options.given(flags))
    counts = {name: (n, done.model_labelled[name]) for name, n in done.counts.items() if n}
    rows = [[name, *(f"{n:,}" for n in each)] for name, each in counts.items()]
    rows.append(["(no label)", f"{done.unlabelled:,}", ""])
    printing.print_table(["class", "images", "model-labelled"], rows)
    few = [name for name, (count, by_model) in counts.items() if count - by_model < 2]
    if few or len(counts) < 2:
        say("Training needs two classes or more, with two images each that you labelled yourself.")
    else:
        printing.print_next("train", done.folder)
