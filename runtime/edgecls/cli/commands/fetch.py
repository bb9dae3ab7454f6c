from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.system.terminal import printable


@click.command("fetch")
@click.argument("host")
@click.option("--out", type=options.path, default="photos", metavar="DATA", help="[photos]")
@click.option(
    "--region", "regions", multiple=True, metavar="NAME", help="Of a scene: this one's frames."
)
@click.option("--name", help="As given to deploy [main].")
@click.option("--move", is_flag=True, help="Then remove them from the board, to make room.")
@click.option("--ssh-config", type=options.path, metavar="FILE", help="In place of ~/.ssh/config.")
def command(host: str, out: Path, **flags: Any) -> None:
    """Bring home the frames that a deployed model has kept with --save.

    HOST is as for deploy. The frames go to DATA/unlabelled, for `edgecls label`. Those that came
    before do not come again.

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
