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
    help="Update the model in RUN with this data, which is much quicker than a new search.",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "anomaly"]),
    help="Use anomaly to find defects, from photos of good parts alone (default: anomaly if "
    "there is one class).",
)
@click.option(
    "--arch",
    metavar="NAME",
    shell_complete=options.offering(lambda: NETWORKS),
    help=f"The network to train: {', '.join(NETWORKS)} (default: auto, which searches).",
)
@click.option(
    "--device",
    metavar="NAME|FILE",
    shell_complete=options.devices,
    help="The board that the model is for. `edgecls devices` lists them (default: pi4).",
)
@click.option(
    "--budget-ms",
    type=float,
    metavar="MS",
    help="Choose the most accurate model that takes at most MS milliseconds a photo on that board.",
)
@click.option(
    "--prefer",
    type=click.Choice(["speed", "accuracy"]),
    help="Use accuracy to get the most accurate model, however slow (default: speed).",
)
@click.option(
    "--effort",
    type=float,
    metavar="N",
    help="Train about N times as long, for a more accurate model (default: 1).",
)
@click.option(
    "--unlabelled",
    type=click.Path(),
    metavar="FOLDER",
    help="Also learn from these photos, which need no labels.",
)
@click.option(
    "--weights",
    type=click.Path(),
    metavar="FILE",
    help="To work offline: a .safetensors file of one network's pretrained weights.",
)
@click.option(
    "--out",
    type=options.path,
    metavar="RUN",
    help="The folder for the run (default: a new one under runs/).",
)
@click.option("--resume", is_flag=True, help="Continue a run that was interrupted.")
@click.option(
    "--test",
    type=click.Path(),
    metavar="DATA",
    help="Measure the final accuracy on these images, such as those of another day.",
)
@options.labels
@options.columns
@options.bgr
@click.option(
    "--size",
    metavar="N|WxH",
    callback=options.read_size,
    help="The model's input size in pixels (default: chosen for you).",
)
@click.option(
    "--crop",
    metavar="LEFT,TOP,WIDTH,HEIGHT",
    callback=_read_crop,
    help="Use only this part of each image, given in fractions or pixels, after any --rotate.",
)
@click.option(
    "--rotate",
    type=int,
    metavar="90|180|270",
    help="Turn each image clockwise by this many degrees.",
)
@click.option(
    "--channels",
    type=int,
    metavar="1|3",
    help="Use 1 for grey or 3 for RGB (default: as the images are).",
)
@click.option(
    "--normalize",
    metavar="NAME",
    shell_complete=options.normalizations,
    help="How a network without pretrained weights scales its pixels: rescale, symmetric, "
    "none, minmax, standardize, imagenet, caffe, or your own FILE.py:FUNCTION.",
)
@click.option("--epochs", type=int, help="How many times to go through the training images.")
@click.option("--batch-size", type=int, help="How many images are in each training step.")
@click.option("--learning-rate", type=float, help="The highest learning rate of the schedule.")
@click.option(
    "--flip/--no-flip",
    default=None,
    help="Whether to mirror training images at random (default: chosen for you).",
)
@click.option(
    "--zoom",
    type=float,
    metavar="FRACTION",
    help="Zoom training images at random, by up to this fraction.",
)
@click.option(
    "--shear",
    type=float,
    metavar="DEGREES",
    help="Slant training images at random, by up to this angle.",
)
@click.option(
    "--shift",
    type=float,
    metavar="FRACTION",
    help="Shift training images at random, by up to this fraction.",
)
@click.option(
    "--light",
    type=float,
    metavar="0..1",
    help="How much to vary the training images' light (default: 1 for a fixed camera, "
    "otherwise 0).",
)
@click.option(
    "--code-size",
    type=int,
    metavar="N",
    help="How many numbers an autoencoder squeezes an image into.",
)
@click.option("--denoise", is_flag=True, help="Train an autoencoder to remove noise.")
@click.option(
    "--noise",
    type=float,
    metavar="SIGMA",
    help="How strong that noise is, from 0 to 1 (default: 0.3).",
)
@click.option(
    "--normal",
    metavar="CLASS",
    help="For anomalies: the class of good images (default: good, normal or ok).",
)
@click.option(
    "--false-alarms",
    type=float,
    metavar="SHARE",
    help="The fraction of good parts that a defect detector may flag (default: 0.025).",
)
@click.option(
    "--seed", type=int, help="The random seed. The same one gives the same model (default: 0)."
)
@click.option(
    "--fast",
    is_flag=True,
    help="Train briefly on a few images, only to check that everything works.",
)
@options.as_json
def command(data: tuple[str, ...], out: Path | None, as_json: bool, **flags: Any) -> None:
    """Train a model on the images in DATA.

    DATA is usually a folder with one folder of images for each class, perhaps under train/, val/
    and test/. It may also be a .csv of files and labels, a .zip, arrays (.npz, .npy or IDX), or one
    of digits, mnist, fashion-mnist and cifar10. Several are combined.

    With no options, it tries pretrained networks of many sizes, and keeps the one with the best
    balance of accuracy and speed. The model and its report go to a new folder, called a run.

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
