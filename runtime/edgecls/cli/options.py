"""Arguments and options that several commands share."""

from pathlib import Path

import click


def _read_labels(_: click.Context, __: click.Parameter, value: str | None) -> list[str] | None:
    if value is None:
        return None
    if "," in value and (len(value) > 250 or not Path(value).is_file()):
        return [name.strip() for name in value.split(",")]
    try:
        lines = Path(value).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        message = (
            f"{value!r} is neither names between commas nor a UTF-8 file with one on each line."
        )
        raise click.BadParameter(message) from error
    return [line.strip() for line in lines if line.strip()]


path = click.Path(path_type=Path)
model = click.argument("model", type=path)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
threads = click.option(
    "--threads", type=click.IntRange(1, 256), metavar="N", help="Threads for each picture [1]."
)
engine = click.option("--engine", metavar="NAME", help="litert or onnxruntime.")
labels = click.option(
    "--labels",
    metavar="A,B,...|FILE",
    callback=_read_labels,
    help="Names for the numbered classes of arrays, in order.",
)
bgr = click.option("--bgr", is_flag=True, help="The arrays came from OpenCV, so blue is first.")
