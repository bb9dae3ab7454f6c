from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from edgecls.cli import options
from edgecls.display import printing

if TYPE_CHECKING:
    from edgecls_devices import Profile


@click.command("devices")
@click.option(
    "--prepare",
    "to_prepare",
    metavar="NAME",
    multiple=True,
    shell_complete=options.devices,
    help="Download and set up the emulator for this board.",
)
@options.as_json
def command(to_prepare: tuple[str, ...], as_json: bool) -> None:
    """List the boards that you can give to --device.

    To add your own, put a TOML profile in ~/.config/edgecls/devices. A board's emulator is
    downloaded when you first use it, or ahead of time with --prepare.

    \b
    Example:
      edgecls devices
      edgecls devices --prepare pi4
    """
    from edgecls_devices import all_profiles, find_profile
    from edgecls_devices.emulation import prepare

    for name in to_prepare:
        prepare(find_profile(name))
    profiles = [find_profile(name) for name in to_prepare] or list(all_profiles().values())
    if as_json:
        printing.print_json([asdict(profile) for profile in profiles])
        return
    rows = [[p.name, p.description, p.core, p.system or "-", _remark(p)] for p in profiles]
    printing.print_table(["device", "board", "core", "emulated as", ""], rows, text_columns=5)
    printing.print_next("bench", "MODEL", "--device", to_prepare[0] if to_prepare else "pi4")


def _remark(profile: "Profile") -> str:
    return "this machine" if profile.is_this_machine else str(profile.memory or "")
