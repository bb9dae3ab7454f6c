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
from edgecls.outputs.options import RANGES, OutputOptions
from edgecls.system.passwords import with_secrets
from edgecls.system.text import read_text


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
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
threads = click.option(
    "--threads", type=click.IntRange(1, 256), metavar="N", help="Threads for each picture [1]."
)
engine = click.option(
    "--engine",
    metavar="NAME",
    help="litert or onnxruntime.",
    shell_complete=_table("edgecls.engines", "ENGINES"),
)
labels = click.option(
    "--labels",
    metavar="A,B,...|FILE",
    callback=_read_labels,
    help="Names for numbered classes, in order: of arrays, or of another tool's model.",
)
bgr = click.option(
    "--bgr",
    is_flag=True,
    help="Blue is first, as in OpenCV: in arrays, or for another tool's model.",
)
_file_column = click.option(
    "--file-column", metavar="NAME|N", help="The column of a table that names the pictures."
)
_label_column = click.option(
    "--label-column", metavar="NAME|N", help="The column of a table that holds the labels."
)
normalize = click.option(
    "--normalize",
    metavar="NAME",
    shell_complete=normalizations,
    help="For another tool's model: rescale, symmetric, none, imagenet or caffe.",
)
size = click.option(
    "--size",
    metavar="N|WxH",
    callback=read_size,
    help="For another tool's model that takes any size.",
)
center_crop = click.option(
    "--center-crop",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SHARE",
    help="For another tool's model: keep the middle square (1), or this share of it.",
)
threshold = click.option(
    "--threshold", type=float, metavar="SCORE", help="Higher scores are anomalies [the model's]."
)
_always_label = click.option(
    "--always-label", is_flag=True, help="Label even an image that is unlike the training images."
)
inputs = click.argument(
    "inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(), callback=address
)
split = click.option(
    "--split", type=click.Choice(["train", "val", "test"]), help="Only this part of a data set."
)
fps = click.option(
    "--fps", type=click.FloatRange(*RANGES["fps"]), metavar="N", help="Frames a second, at most."
)
save_limit = click.option(
    "--save-limit",
    type=click.FloatRange(*RANGES["save_limit"]),
    metavar="MB",
    help=f"Stop saving when the folder holds this much [{OutputOptions.save_limit:g}].",
)
_folder = click.Path(file_okay=False)
# A flag for each field of `OutputOptions`, which has their defaults.
_OUTPUTS = [
    fps,
    click.option(
        "--smooth",
        type=click.IntRange(*RANGES["smooth"]),
        metavar="N",
        help="Average the scores of the last N frames.",
    ),
    click.option(
        "--hold",
        type=click.FloatRange(*RANGES["hold"]),
        metavar="SECONDS",
        help="Change a label only once the new one has lasted this long [2 for a scene or MQTT].",
    ),
    click.option(
        "--always-run", is_flag=True, help="Run the model on every frame, even of a still view."
    ),
    click.option(
        "--min-score",
        type=click.FloatRange(*RANGES["min_score"]),
        help="Give no label under this score.",
    ),
    click.option("--json", is_flag=True, help="Print each answer as JSON."),
    click.option("--csv", is_flag=True, help="Print the answers as CSV."),
    click.option(
        "--top",
        metavar="N",
        type=click.IntRange(*RANGES["top"]),
        help="Labels to list [1; 5 in JSON].",
    ),
    click.option("--changes", is_flag=True, help="Print a frame only if its label is new."),
    click.option(
        "--on-change",
        metavar="COMMAND",
        help="Run COMMAND when the label changes. The label is in $EDGECLS_LABEL.",
    ),
    click.option(
        "--webhook", metavar="URL", callback=address, help="POST the answer when the label changes."
    ),
    click.option(
        "--mqtt",
        metavar="URL",
        callback=address,
        help="Publish each state to this broker, for Home Assistant: mqtt://USER:PASSWORD@HOST.",
    ),
    click.option("--mqtt-name", metavar="NAME", help="The device's name there [host and scene]."),
    click.option("--mqtt-ca", metavar="FILE", help="Trust this certificate for mqtts://."),
    click.option(
        "--save", type=_folder, metavar="DIR", help="Keep a few images that are worth labelling."
    ),
    save_limit,
    click.option("--heatmaps", type=_folder, metavar="DIR", help="Draw where anomalies are."),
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
            f"{flag} needs a folder of its own, or its pictures would be read as input next time."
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
