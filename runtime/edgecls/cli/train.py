import re
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options, output


def _read_size(_: click.Context, __: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d+)(?:[xX×](\d+))?", value)):
        raise click.BadParameter(f"{value!r} is not a size such as 96 or 160x120.")
    return int(match[1]), int(match[2] or match[1])


@click.command("train")
@click.argument("data", type=click.Path())
@click.option(
    "--arch",
    metavar="NAME",
    help="auto [the default]; pretrained: mobilenetv4, mobilenetv2, efficientnet-lite0; "
    "from scratch: tiny, mlp, cnn, resnet18, autoencoder, deep-autoencoder.",
)
@click.option("--device", metavar="NAME|FILE", help="The board whose speed counts [pi4].")
@click.option("--budget-ms", type=float, metavar="MS", help="Take the most accurate within this.")
@click.option("--prefer", type=click.Choice(["speed", "accuracy"]), help="What auto seeks [speed].")
@click.option("--weights", type=click.Path(), metavar="FILE", help="A backbone's .safetensors.")
@click.option("--out", type=options.path, metavar="RUN", help="A new folder [under runs/].")
@click.option("--test", type=click.Path(), metavar="DATA", help="Pictures to report on at the end.")
@options.labels
@options.bgr
@click.option("--size", metavar="N|WxH", callback=_read_size, help="The model's input, in pixels.")
@click.option("--channels", type=int, metavar="1|3", help="Grey or RGB [as the pictures are].")
@click.option(
    "--normalize",
    metavar="NAME",
    help="rescale, minmax, standardize, imagenet, or your own as FILE.py:FUNCTION.",
)
@click.option("--epochs", type=int, help="Passes over the training pictures.")
@click.option("--batch-size", type=int, help="Pictures in each step.")
@click.option("--learning-rate", type=float, help="The schedule's peak.")
@click.option("--flip/--no-flip", default=None, help="Mirror pictures at random.")
@click.option("--zoom", type=float, metavar="FRACTION", help="Zoom in or out by up to this.")
@click.option("--shear", type=float, metavar="DEGREES", help="Slant by up to this.")
@click.option("--shift", type=float, metavar="FRACTION", help="Move by up to this.")
@click.option("--seed", type=int, help="The same seed gives the same model [0].")
@click.option("--fast", is_flag=True, help="A few steps on a few pictures, as a quick check.")
@options.as_json
def command(data: str, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Fit a model to DATA and write a run folder.

    DATA is class folders (perhaps under train/, val/ and test/), a folder of IDX or .npy files,
    an .npz file, or one of digits, mnist, fashion-mnist and cifar10.

    \b
    Example:
      edgecls train photos/
      edgecls train mnist --arch mlp --out runs/mnist
    """
    from edgecls_train import train

    run = train(
        data, out=out, **{name: value for name, value in flags.items() if value is not None}
    )
    if as_json:
        output.print_json({"run": str(run.folder), "metrics": run.metrics})
    else:
        figures = (f"{n.replace('_', ' ')} {output.metric(n, v)}" for n, v in run.metrics.items())
        click.echo(f"{run.folder}: {', '.join(figures)}")
    output.print_next("export", run.folder, "--int8")
