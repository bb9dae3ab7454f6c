"""Arguments and options that several commands share."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from edgecls.modelfile.foreign import FOR_OTHER_TOOLS
from edgecls.modelfile.labels import parse_labels
from edgecls.outputs.options import OutputOptions
from edgecls.streams.limits import RANGES
from edgecls.system.passwords import with_secrets
from edgecls.system.text import read_text


class Bounded(click.ParamType):  # type: ignore[type-arg]
    """A number within limits. Click's own would add them to the help, as `[1e-06<=x<=10000]`."""

    name = "n"

    def __init__(self, limits: click.IntRange | click.FloatRange) -> None:
        self.limits = limits

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self.limits.convert(value, param, ctx)


def whole(low: float, high: float | None = None) -> Bounded:
    return Bounded(click.IntRange(int(low), None if high is None else int(high)))


def decimal(low: float, high: float, above_low: bool = False) -> Bounded:
    return Bounded(click.FloatRange(low, high, min_open=above_low))


def _read_labels(_: click.Context, __: click.Parameter, value: str | None) -> list[str] | None:
    if value is None:
        return None
    if "," in value and (len(value) > 250 or not Path(value).is_file()):
        names = [name.strip() for name in value.split(",")]
    elif os.path.isfile(value):  # noqa: PTH113
        names = parse_labels(read_text(Path(value)))
    else:
        raise click.BadParameter(
            f"{value!r} is neither names between commas nor a file with one on each line."
        )
    if not names or not all(names):
        raise click.BadParameter(f"{value!r} is empty, or has an empty name.")
    return names


def read_size(_: click.Context, __: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d+)(?:[xX×](\d+))?", value)):
        raise click.BadParameter(f"{value!r} is not a size such as 96 or 160x120.")
    return int(match[1]), int(match[2] or match[1])


def address(_: click.Context, __: click.Parameter, value: Any) -> Any:
    """The callback for an address, whose password may be in the environment or in a file."""
    if isinstance(value, tuple):
        return tuple(map(with_secrets, value))
    return value and with_secrets(value)


def offering(names: Callable[[], Iterable[str]]) -> Callable[..., list[str]]:
    """Tab completion for an option whose names are only checked later, by whoever owns them."""
    return lambda _, __, typed: [name for name in names() if name.startswith(typed)]


def _table(module: str, name: str) -> Callable[..., list[str]]:
    return offering(lambda: getattr(import_module(module), name))


devices = offering(lambda: import_module("edgecls_devices").all_profiles())
normalizations = _table("edgecls.preprocessing.normalizations", "NORMALIZATIONS")
path = click.Path(path_type=Path)
model = click.argument("model", type=path)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
ssh_config = click.option(
    "--ssh-config",
    type=path,
    metavar="FILE",
    help="Use this SSH configuration instead of ~/.ssh/config.",
)
MOST_THREADS = 256
threads = click.option(
    "--threads",
    type=whole(1, MOST_THREADS),
    metavar="N",
    help="How many CPU threads work on each image (default: 1, or what `bench --store` found).",
)
engine = click.option(
    "--engine",
    metavar="NAME",
    help="The library that runs the model: litert or onnxruntime (default: chosen by the file "
    "type).",
    shell_complete=_table("edgecls.engines", "ENGINES"),
)
labels = click.option(
    "--labels",
    metavar="A,B,...|FILE",
    callback=_read_labels,
    help="The class names, in order, for arrays with numbered classes or for another tool's model.",
)
bgr = click.option(
    "--bgr",
    is_flag=True,
    help="The arrays, or another tool's model, have blue first, as OpenCV does.",
)
_file_column = click.option(
    "--file-column", metavar="NAME|N", help="The CSV column that holds the file names."
)
_label_column = click.option(
    "--label-column", metavar="NAME|N", help="The CSV column that holds the labels."
)
normalize = click.option(
    "--normalize",
    metavar="NAME",
    shell_complete=normalizations,
    help="How another tool's model expects its pixels to be scaled: rescale, symmetric, none, "
    "imagenet or caffe.",
)
size = click.option(
    "--size",
    metavar="N|WxH",
    callback=read_size,
    help="The input size in pixels, for another tool's model that accepts any size.",
)
center_crop = click.option(
    "--center-crop",
    type=decimal(0, 1, above_low=True),
    metavar="SHARE",
    help="Crop each image to its middle square (1), or to this fraction of that square, for "
    "another tool's model.",
)
threshold = click.option(
    "--threshold",
    type=float,
    metavar="SCORE",
    help="Call an image an anomaly if it scores above SCORE (default: stored in the model).",
)
_always_label = click.option(
    "--always-label", is_flag=True, help="Label even an image that is unlike the training images."
)
inputs = click.argument(
    "inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(), callback=address
)
split = click.option(
    "--split",
    type=click.Choice(["train", "val", "test"]),
    help="Use only this split of a data set.",
)
fps = click.option(
    "--fps", type=decimal(*RANGES["fps"]), metavar="N", help="Use at most N frames a second."
)
save_limit = click.option(
    "--save-limit",
    type=decimal(*RANGES["save_limit"]),
    metavar="MB",
    help="Stop saving images when the folder is this large (default: "
    f"{OutputOptions.save_limit:g}).",
)
_folder = click.Path(file_okay=False)
# A flag for each field of `OutputOptions`, which has their defaults.
_OUTPUTS = [
    fps,
    click.option(
        "--smooth",
        type=whole(*RANGES["smooth"]),
        metavar="N",
        help="Average the scores of the last N frames.",
    ),
    click.option(
        "--hold",
        type=decimal(*RANGES["hold"]),
        metavar="SECONDS",
        help="Change the label only after the new one has lasted this long (default: 2 with a "
        "scene or --mqtt, except for a defect detector; otherwise 0).",
    ),
    click.option(
        "--always-run",
        is_flag=True,
        help="Run the model on every frame, even when nothing in view has changed.",
    ),
    click.option(
        "--min-score",
        type=decimal(*RANGES["min_score"]),
        metavar="SCORE",
        help="Give no label if the best score is below this, from 0 to 1.",
    ),
    click.option("--json", is_flag=True, help="Print each prediction as JSON."),
    click.option("--csv", is_flag=True, help="Print the predictions as CSV."),
    click.option(
        "--top",
        metavar="N",
        type=whole(*RANGES["top"]),
        help="List the N most likely labels (default: 1, or 5 with --json).",
    ),
    click.option("--changes", is_flag=True, help="Print a prediction only when the label changes."),
    click.option(
        "--on-change",
        metavar="COMMAND",
        help="Run COMMAND when the label changes. The label is in $EDGECLS_LABEL.",
    ),
    click.option(
        "--webhook",
        metavar="URL",
        callback=address,
        help="POST the prediction to URL as JSON when the label changes.",
    ),
    click.option(
        "--mqtt",
        metavar="URL",
        callback=address,
        help="Publish the label to an MQTT broker, as for Home Assistant: "
        "mqtt://USER:PASSWORD@HOST.",
    ),
    click.option(
        "--mqtt-name",
        metavar="NAME",
        help="The device's name in MQTT and Home Assistant (default: the names of this computer "
        "and of the scene).",
    ),
    click.option(
        "--mqtt-ca",
        metavar="FILE",
        help="The certificate of an mqtts:// broker that has signed its own.",
    ),
    click.option(
        "--save",
        type=_folder,
        metavar="DIR",
        help="Save the images that the model is unsure of in DIR, so that you can label them.",
    ),
    save_limit,
    click.option(
        "--heatmaps",
        type=_folder,
        metavar="DIR",
        help="Save images in DIR that show where the anomalies are.",
    ),
]


def outputs(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OUTPUTS):
        command = option(command)
    return command


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the user set, so that the others can take their defaults from one place."""
    return {n: v for n, v in flags.items() if v is not None and v is not False and v != ()}


def columns(command: Callable[..., None]) -> Callable[..., None]:
    return _file_column(_label_column(command))


def check_output(file: Path | None, flag: str, *suffixes: str) -> None:
    """Refuse before the work what would only fail after it."""
    if file and file.suffix not in suffixes:
        raise click.UsageError(f"{flag} writes {' or '.join(suffixes)}.")
    if file and not file.parent.is_dir():
        raise click.UsageError(f"The folder for {flag} does not exist.")


def check_apart(folder: Path, flag: str, inputs: Iterable[str]) -> None:
    if any(folder.resolve() == Path(name).resolve() for name in inputs):
        raise click.UsageError(
            f"{flag} needs a folder of its own, or its images would be read as input next time."
        )


def loading(command: Callable[..., None]) -> Callable[..., None]:
    """The options that are keywords of `edgecls.load`. The command gets them as one `loading`."""

    @wraps(command)
    def gathered(**flags: Any) -> None:
        names = ("threads", "engine", "always_label", "threshold", *FOR_OTHER_TOOLS)
        how = {name: flags.pop(name) for name in names}
        command(loading=how, **flags)

    for option in center_crop, size, bgr, normalize, labels, threshold, _always_label, engine:
        gathered = option(gathered)
    return threads(gathered)
