from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options


@click.command("serve")
@options.model
@click.option("--host", default="127.0.0.1", help="Any other than loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="[8000]")
@click.option("--token", envvar="EDGECLS_TOKEN", help="Or $EDGECLS_TOKEN [generated if needed].")
@click.option(
    "--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="Also answer to this name."
)
@click.option(
    "--max-body",
    "max_body_mb",
    type=click.FloatRange(0.001, 512),
    default=32,
    metavar="MB",
    help="The largest picture [32].",
)
@click.option(
    "--queue", type=click.IntRange(min=1), default=128, metavar="N", help="Requests in hand [128]."
)
@options.min_score
@click.option(
    "--camera",
    metavar="SOURCE",
    callback=options.address,
    help="Label this too, and show it on the page.",
)
@options.fps
@options.smooth
@options.loading
def command(model: Path, **flags: Any) -> None:
    """Answer POST /predict over HTTP, with a web page, /healthz and /metrics.

    When the model file changes, the new one takes over without dropping a request. A bad one is
    ignored.

    \b
    Example:
      edgecls serve model.int8.tflite
      edgecls serve model.int8.tflite --host 0.0.0.0 --camera picamera
    """
    from edgecls.serving import serve

    with suppress(KeyboardInterrupt):
        serve(model, **flags)
