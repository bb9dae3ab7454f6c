from dataclasses import asdict

import click

from edgecls.cli import options
from edgecls.display import printing


@click.command("doctor")
@options.as_json
def command(as_json: bool) -> None:
    """Check this installation, and list the board, engines and cameras that it finds.

    \b
    Example:
      edgecls doctor
    """
    from edgecls_devices.doctor import diagnose

    found = diagnose()
    machine = found.machine
    if as_json:
        printing.print_json(asdict(found))
    else:
        printing.print_facts(
            {
                "machine": f"{machine['cpu']}, {machine['cores']} cores, {machine['bits']}-bit",
                "profile": found.profile or "none matches",
                "python": machine["python"],
                "libraries": ", ".join(map(" ".join, machine["versions"].items())),
                "engines": ", ".join(found.engines) or "none",
                "cameras": ", ".join(map(" ".join, found.cameras.items())) or "none",
                "problems": len(found.problems) or "none",
            }
        )
        for problem in found.problems:
            click.echo(f"- {problem}")
    if found.problems:
        raise click.exceptions.Exit(1)
    printing.print_next("predict", "model.int8.tflite", "photo.jpg")
