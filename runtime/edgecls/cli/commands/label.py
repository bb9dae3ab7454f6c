import os
import sys
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.display import printing


def _open_browser(link: str) -> None:
    if sys.stderr.isatty() and "SSH_CONNECTION" not in os.environ:
        click.launch(link)


@click.command("label")
@click.argument("data", type=options.path)
@click.option(
    "--model", type=options.path, metavar="MODEL", help="Start from its answers and its mistakes."
)
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="[8001]")
@click.option("--host", help="For a phone, 0.0.0.0. The link then has a token [127.0.0.1].")
@click.option("--weights", type=click.Path(), metavar="FILE", help="MobileNetV4's .safetensors.")
def command(data: Path, **flags: Any) -> None:
    """Sort photos into classes, on a page in your browser.

    DATA is a folder of photos, class folders, a mix of both, or a video. The page shows groups of
    similar images, and learns from each that you name. It moves the files into class folders, never
    changes or deletes one, and can undo everything.

    \b
    Example:
      edgecls label photos/
      edgecls label photos/ --model model.int8.tflite
      edgecls label walk.mp4
    """
    from edgecls_train import label

    done = label(data, on_ready=_open_browser, **options.given(flags))
    rows = [[name, f"{count:,}"] for name, count in done.counts.items() if count]
    printing.print_table(["class", "images"], [*rows, ["(no label)", f"{done.unlabelled:,}"]])
    if len(rows) > 1:
        printing.print_next("train", done.folder)
