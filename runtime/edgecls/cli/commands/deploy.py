import json
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.serving.service import Service


@click.command("deploy")
@click.argument("model", type=click.Path(), required=False)
@click.argument("host", required=False)
@click.option("--rollback", is_flag=True, help="Undo the last deploy. Needs no MODEL.")
@click.option("--service", is_flag=True, help="Run `serve` there, now and after every boot.")
@click.option("--listen", metavar="ADDRESS", help=f"The service's --host [{Service.host}].")
@click.option(
    "--port", type=click.IntRange(1, 65535), metavar="N", help=f"The service's [{Service.port}]."
)
@click.option(
    "--camera",
    metavar="SOURCE",
    callback=options.address,
    help="A camera for the service to label.",
)
@click.option(
    "--samples", type=options.path, multiple=True, help="Photos to check and time on [synthetic]."
)
@click.option("--name", help="For several models on one board [main].")
@click.option(
    "--health-timeout",
    "health_seconds",
    type=click.FloatRange(0, 3600),
    metavar="SECONDS",
    help="Roll back if the service does not answer by then [60].",
)
@click.option("--reset", is_flag=True, help="Keep no option of the last deploy.")
@click.option("--force", is_flag=True, help="Deploy a model that is no better than guessing.")
@click.option("--new-labels", is_flag=True, help="Go on if the labels differ from the board's.")
@click.option("--ssh-config", type=options.path, metavar="FILE", help="In place of ~/.ssh/config.")
@click.option("--bundle", type=options.path, metavar="FILE", help="Write the deploy to this file.")
@click.option("--board", type=options.path, metavar="FILE", help="For --bundle: its description.")
@options.outputs
@options.loading
def command(
    model: str | None,
    host: str | None,
    rollback: bool,
    ssh_config: Path | None,
    bundle: Path | None,
    board: Path | None,
    **flags: Any,
) -> None:
    """Put MODEL on a board over SSH: install, check, time, and only then switch.

    MODEL may be a scene file. HOST is user@host, user@host:port, or a name from ~/.ssh/config. The
    board needs only Python. If any step fails or is cut off, the old model stays in use. Outputs
    such as --mqtt are the service's, and their commands and folders are on the board.

    \b
    Example:
      edgecls deploy model.int8.tflite pi@raspberrypi.local --service
      edgecls deploy garage.toml pi@raspberrypi.local
      edgecls deploy pi@raspberrypi.local --rollback
    """
    from edgecls_devices.deployment import deploy, roll_back, write_bundle

    flags = options.given(flags)
    if rollback and model:
        roll_back(host or model, ssh_config, **flags)
    elif model and bundle and board:
        try:
            write_bundle(model, json.loads(board.read_bytes()), bundle, **flags)
        except (json.JSONDecodeError, KeyError) as error:
            raise click.UsageError("--board takes what deployment/probe.py prints.") from error
    elif model and host and not bundle:
        deploy(model, host, ssh_config, **flags)
        named = ["--name", flags["name"]] if "name" in flags else []
        printing.print_next("deploy", host, "--rollback", *named, prefix="To undo")
    else:
        raise click.UsageError("Give MODEL and HOST, or HOST and --rollback.")
