"""The command line. Each command is a module in `commands`, imported only when it is wanted."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from edgecls import __version__
from edgecls.cli.emulated import ARGUMENTS
from edgecls.errors import EdgeclsError, OptionError
from edgecls.system.passwords import scrubbed
from edgecls.system.terminal import as_the_program

COMMANDS = (
    "demo",
    "capture",
    "label",
    "check",
    "train",
    "export",
    "predict",
    "evaluate",
    "bench",
    "inspect",
    "encode",
    "reconstruct",
    "serve",
    "deploy",
    "fetch",
    "devices",
    "doctor",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return import_module(f"edgecls.cli.commands.{cmd_name}").command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it is not UTF-8
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            with as_the_program():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except click.ClickException as error:
            message = error.format_message()
            if (safe := scrubbed(message, ctx.meta[ARGUMENTS])) == message:
                raise
            raise click.UsageError(safe) from None
        except (EdgeclsError, OSError) as error:
            if os.environ.get("EDGECLS_DEBUG"):
                raise
            failure = click.UsageError if isinstance(error, OptionError) else click.ClickException
            raise failure(scrubbed(_one_line(error), ctx.meta[ARGUMENTS])) from error


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="edgecls")
def main() -> None:
    """Turn a folder of images into a small, fast model for a Raspberry Pi.

    Put your photos in one folder for each class, such as photos/cat and photos/dog. Then train a
    model, export it, and use it. Add --help to any command to see its options.

    \b
    Example:
      edgecls train photos/
      edgecls export --int8
      edgecls predict model.int8.tflite photo.jpg
    """
