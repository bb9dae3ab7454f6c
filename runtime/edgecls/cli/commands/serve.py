from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.serving.service import Service


@click.command("serve")
@options.model
@click.option("--host", help=f"Any other than loopback needs a token [{Service.host}].")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help=f"[{Service.port}]")
@click.option("--token", envvar="EDGECLS_TOKEN", help="Or $EDGECLS_TOKEN [generated if needed].")
@click.option(
    "--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="Also answer to this name."
)
@click.option(
    "--max-body",
    "max_body_mb",
    type=click.FloatRange(0.001, 512),
    metavar="MB",
    help=f"The largest picture [{Service.max_body_mb:g}].",
)
@click.option(
    "--queue", type=click.IntRange(min=1), metavar="N", help=f"Requests in hand [{Service.queue}]."
)
@click.option(
    "--camera",
    metavar="SOURCE",
    callback=options.address,
    help="Label this too, and show it on the page.",
)
@options.outputs
@options.loading
def command(model: Path, **flags: Any) -> None:
    """Answer POST /predict over HTTP, with a web page, /healthz and /metrics.

    MODEL is a model file, an export folder or a scene file. When it changes, the new one takes over
    without dropping a request. A bad one is ignored. Outputs such as --mqtt need a camera.

    \b
    Example:
      edgecls serve model.int8.tflite
      edgecls serve model.int8.tflite --host 0.0.0.0 --camera picamera
      edgecls serve model.int8.tflite --camera usb --smooth 5 --webhook http://hub.local/door
      edgecls serve garage.toml
    """
    from edgecls.serving import serve

    with suppress(KeyboardInterrupt):
        serve(model, **options.given(flags))
