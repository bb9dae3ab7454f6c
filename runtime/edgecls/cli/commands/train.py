from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.system.terminal import printable, say

# Listed here, since the tables that define them take seconds to import.
NETWORKS = (
    *("auto", "mobilenetv4", "mobilenetv2", "efficientnet-lite0", "tiny", "mlp", "cnn", "resnet18"),
    *("autoencoder", "deep-autoencoder", "conv-autoencoder"),
)
_SWITCHES = ("bgr", "denoise", "fast")  # left off, they keep the value that a resumed run had


def _read_crop(_: click.Context, __: click.Parameter, value: str | None) -> object:
    try:
        return value and tuple(map(float, value.split(",")))
    except ValueError as error:
        raise click.BadParameter(f"{value!r} is not four numbers, as in 0.25,0,0.5,1.") from error


@click.command("train")
@click.argument("data", type=click.Path(), nargs=-1)
@click.option(
    "--from",
    "start_from",
    type=click.Path(),
    metavar="RUN",
    help="Go on from this run's network, without a search.",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "anomaly"]),
    help="anomaly finds defects, from good parts alone [if there is one class].",
)
@click.option(
    "--arch",
    metavar="NAME",
    shell_complete=options.offering(lambda: NETWORKS),
    help=f"{', '.join(NETWORKS)} [auto].",
)
@click.option(
    "--device",
    metavar="NAME|FILE",
    shell_complete=options.devices,
    help="The board that the model is for. See `edgecls devices` [pi4].",
)
@click.option("--budget-ms", type=float, metavar="MS", help="The most that one photo may take.")
@click.option("--prefer", type=click.Choice(["speed", "accuracy"]), help="What auto seeks [speed].")
@click.option("--effort", type=float, metavar="N", help="Train about N times as long [1].")
@click.option(
    "--unlabelled", type=click.Path(), metavar="FOLDER", help="More photos to learn from, unsorted."
)
@click.option("--weights", type=click.Path(), metavar="FILE", help="A backbone's .safetensors.")
@click.option("--out", type=options.path, metavar="RUN", help="A new folder [under runs/].")
@click.option("--resume", is_flag=True, help="Go on with a run that was cut short.")
@click.option("--test", type=click.Path(), metavar="DATA", help="Pictures to report on at the end.")
@options.labels
@options.columns
@options.bgr
@click.option(
    "--size", metavar="N|WxH", callback=options.read_size, help="The model's input, in pixels."
)
@click.option(
    "--crop",
    metavar="LEFT,TOP,WIDTH,HEIGHT",
    callback=_read_crop,
    help="Look only at this part, in fractions or pixels, after --rotate.",
)
@click.option("--rotate", type=int, metavar="90|180|270", help="Turn pictures clockwise.")
@click.option("--channels", type=int, metavar="1|3", help="Grey or RGB [as the pictures are].")
@click.option(
    "--normalize",
    metavar="NAME",
    shell_complete=options.normalizations,
    help="rescale, symmetric, none, minmax, standardize, imagenet, caffe, or FILE.py:FUNCTION.",
)
@click.option("--epochs", type=int, help="Passes over the training pictures.")
@click.option("--batch-size", type=int, help="Pictures in each step.")
@click.option("--learning-rate", type=float, help="The schedule's peak.")
@click.option("--flip/--no-flip", default=None, help="Mirror pictures at random.")
@click.option("--zoom", type=float, metavar="FRACTION", help="Zoom in or out by up to this.")
@click.option("--shear", type=float, metavar="DEGREES", help="Slant by up to this.")
@click.option("--shift", type=float, metavar="FRACTION", help="Move by up to this.")
@click.option("--light", type=float, metavar="0..1", help="Vary the light [1 for a fixed camera].")
@click.option("--code-size", type=int, metavar="N", help="An autoencoder's bottleneck.")
@click.option("--denoise", is_flag=True, help="Have an autoencoder learn to remove noise.")
@click.option("--noise", type=float, metavar="SIGMA", help="That noise, from 0 to 1 [0.3].")
@click.option("--normal", metavar="CLASS", help="The class of good images [good, normal or ok].")
@click.option(
    "--false-alarms",
    type=float,
    metavar="SHARE",
    help="The share of good parts that a defect detector may flag [0.025].",
)
@click.option("--seed", type=int, help="The same seed gives the same model [0].")
@click.option("--fast", is_flag=True, help="A few steps on a few pictures, as a quick check.")
@options.as_json
def command(data: tuple[str, ...], out: Path | None, as_json: bool, **flags: Any) -> None:
    """Fit a model to DATA and write a run folder.

    DATA is class folders (perhaps under train/, val/ and test/), a .csv of files and labels, a
    folder of IDX or .npy files, an .npz or .zip, or one of digits, mnist, fashion-mnist, cifar10.
    Several are put together.

    \b
    Example:
      edgecls train photos/
      edgecls train photos/ night/ --from runs/photos-auto
      edgecls train good-parts/ --task anomaly
      edgecls train mnist --arch mlp --out runs/mnist
      edgecls train --resume
    """
    from edgecls_train import train

    given = {name: v for name, v in flags.items() if v is not None and (v or name not in _SWITCHES)}
    run = train(data, out=out, **given)
    if as_json:
        warnings = [asdict(each) for each in run.warnings]
        printing.print_json({"run": str(run.folder), "metrics": run.metrics, "warnings": warnings})
    else:
        click.echo(
            "\n".join(
                map(printable, [f"{run.folder}: {run.about}", *run.figures(), *run.comparison()])
            )
        )
    for warning in run.warnings:
        say(f"Warning: {warning.message}")
    say(f"Report: {run.folder / 'report.html'}")
    printing.print_next(
        "export", run.folder, *(["--format", "micro"] if run.memory else ["--int8"])
    )
