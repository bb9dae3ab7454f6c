from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.system.terminal import printable


@click.command("fetch")
@click.argument("host")
@click.option(
    "--out",
    type=options.path,
    default="photos",
    metavar="DATA",
    help="The folder that holds your training photos (default: photos).",
)
@click.option(
    "--region",
    "regions",
    multiple=True,
    metavar="NAME",
    help="Download only this region's images, from a scene.",
)
@click.option("--name", help="The --name that you gave to deploy (default: main).")
@click.option(
    "--move", is_flag=True, help="Remove the images from the board afterwards, to make room."
)
@options.ssh_config
def command(host: str, out: Path, **flags: Any) -> None:
    """Download the images that a deployed model has saved with --save.

    HOST is user@host, or a name from ~/.ssh/config. The images go to DATA/unlabelled, ready for
    `edgecls label`. No image is downloaded twice.

    \b
    Example:
      edgecls fetch pi@raspberrypi.local --out photos/
      edgecls fetch pi@raspberrypi.local --region door --out door/ --move
    """
    from edgecls_devices.deployment import fetch

    new = fetch(host, out, **options.given(flags))
    click.echo(printable(f"New frames in {out}: {len(new):,}"))
    if new:
        printing.print_next("label", out)
