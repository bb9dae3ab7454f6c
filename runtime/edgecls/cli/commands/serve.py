from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.serving.service import Service


@click.command("serve")
@options.model
@click.option(
    "--host",
    help="The address to listen on. Use 0.0.0.0 to reach it from other computers, which then "
    f"need the token (default: {Service.host}).",
)
@click.option(
    "--port",
    type=options.whole(0, 65535),
    metavar="N",
    help=f"The port to listen on (default: {Service.port}).",
)
@click.option(
    "--token",
    envvar="EDGECLS_TOKEN",
    help="The secret that clients must send. You can also set $EDGECLS_TOKEN (default: a "
    "random one, if one is needed).",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="Accept requests for this host name too, as behind a proxy.",
)
@click.option(
    "--max-body",
    "max_body_mb",
    type=options.decimal(0.001, 512),
    metavar="MB",
    help=f"The largest image that may be sent (default: {Service.max_body_mb:g}).",
)
@click.option(
    "--queue",
    type=options.whole(1),
    metavar="N",
    help=f"How many requests may wait at once (default: {Service.queue}).",
)
@click.option(
    "--camera",
    metavar="SOURCE",
    callback=options.address,
    help="Also watch this camera, and show it on the page.",
)
@options.outputs
@options.loading
def command(model: Path, **flags: Any) -> None:
    """Serve predictions over HTTP, with a web page to try them on.

    Send an image to POST /predict. There are also /healthz, and /metrics for Prometheus. MODEL is a
    model file, an exported run or a scene file. If you replace it, the new one takes over without
    dropping a request, unless it is faulty. Options such as --mqtt and --webhook need a camera.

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
