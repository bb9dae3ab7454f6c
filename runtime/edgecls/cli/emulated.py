"""`--device`: running a command on an emulated board."""

import click

from edgecls.cli import options
from edgecls.system.terminal import say

ARGUMENTS = "edgecls.arguments"

device = click.option(
    "--device",
    metavar="NAME",
    shell_complete=options.devices,
    help="Run on an emulated board, such as pi4. `edgecls devices` lists the boards.",
)


def continue_on(device: str | None) -> None:
    """Hand the whole command to the emulated board and exit, unless this is that board."""
    if device is None:
        return
    import subprocess

    from edgecls_devices import find_profile
    from edgecls_devices.emulation import prepare

    profile = find_profile(device)
    if profile.is_this_machine:  # as the emulated board finds, when it gets here in its turn
        return
    emulator = prepare(profile)
    say(f"Emulating {profile.description}")
    command = emulator.python("-m", "edgecls", *click.get_current_context().meta[ARGUMENTS])
    raise click.exceptions.Exit(subprocess.call(command, env=emulator.environment))
