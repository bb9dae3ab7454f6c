import shlex
from pathlib import Path

import click

from edgecls.cli import options
from edgecls.system.terminal import say


@click.command("demo")
@click.option(
    "--out",
    type=options.path,
    metavar="RUN",
    help="The folder for the run (default: a new one under runs/).",
)
@click.pass_context
def command(context: click.Context, out: Path | None) -> None:
    """Take a short tour: train, export, evaluate and time a model of small digits.

    It needs no photos and no internet connection.

    \b
    Example:
      edgecls demo
    """
    from edgecls_train import unused_run_folder

    run = out or unused_run_folder("demo")
    model = run / "export" / "model.int8.tflite"
    root = context.find_root()
    for words in (
        ["train", "digits", "--arch", "mlp", "--epochs", "60", "--out", run],
        ["export", run, "--int8"],
        ["evaluate", model, "digits"],
        ["bench", model],
    ):
        name, *arguments = map(str, words)
        say(f"$ edgecls {shlex.join([name, *arguments])}")
        step = root.command.get_command(root, name)  # type: ignore[attr-defined]
        with step.make_context(name, arguments, parent=root) as step_context:
            step.invoke(step_context)
        say("")
    say("Next, with one folder of photos for each class: edgecls train photos/")
