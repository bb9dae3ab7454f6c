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
@click.option(
    "--rollback", is_flag=True, help="Go back to the model that was there before. Leave out MODEL."
)
@click.option(
    "--service", is_flag=True, help="Run `edgecls serve` on the board, now and after every boot."
)
@click.option(
    "--listen",
    metavar="ADDRESS",
    help="The address that the service listens on. Use 0.0.0.0 to reach it from other "
    f"computers (default: {Service.host}).",
)
@click.option(
    "--port",
    type=options.whole(1, 65535),
    metavar="N",
    help=f"The service's port (default: {Service.port}).",
)
@click.option(
    "--camera",
    metavar="SOURCE",
    callback=options.address,
    help="The camera that the service watches, such as picamera or usb.",
)
@click.option(
    "--samples",
    type=options.path,
    multiple=True,
    help="Photos with which to check and time the model on the board (default: made-up ones).",
)
@click.option(
    "--name", help="A name for this deployment, to have several on one board (default: main)."
)
@click.option(
    "--health-timeout",
    "health_seconds",
    type=options.decimal(0, 3600),
    metavar="SECONDS",
    help="Roll back if the service is not working after this long (default: 60).",
)
@click.option("--reset", is_flag=True, help="Do not keep the options of the last deployment.")
@click.option(
    "--force", is_flag=True, help="Deploy the model even if it is no better than guessing."
)
@click.option(
    "--new-labels",
    is_flag=True,
    help="Deploy the model even if its labels differ from those of the model on the board.",
)
@options.ssh_config
@click.option(
    "--bundle",
    type=options.path,
    metavar="FILE",
    help="Do not connect, but write one file that installs the model, as for Ansible.",
)
@click.option(
    "--board",
    type=options.path,
    metavar="FILE",
    help="For --bundle: the JSON file that describes the board.",
)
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
    """Install MODEL on a Raspberry Pi or another board, over SSH.

    HOST is user@host, user@host:port, or a name from ~/.ssh/config. The board needs Raspberry Pi
    OS Bookworm or later, or a similar Linux. edgecls installs itself there, checks that the model
    gives the same predictions as here, and then switches to it. If any step fails, the old
    model stays in use.

    MODEL may be a scene file. Options such as --mqtt and --save apply to the service, so their
    commands and folders are on the board.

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
