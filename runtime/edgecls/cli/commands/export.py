from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.modelfile.targets import TARGETS, USUAL_TARGETS

if TYPE_CHECKING:
    from edgecls_export import Export


@click.command("export")
@click.argument("run", type=options.path, required=False)
@click.option("--int8", is_flag=True, help="Also write int8: a quarter of the size, and faster.")
@click.option("--fp16", is_flag=True, help="Also write fp16: half the size, at the same speed.")
@click.option(
    "--format",
    "formats",
    type=click.Choice(list(TARGETS)),
    multiple=True,
    default=USUAL_TARGETS,
    help="Write only this format. micro is for microcontrollers and NPUs [tflite and onnx].",
)
@click.option("--out", type=options.path, metavar="DIR", help="Where to write [RUN/export].")
@click.option(
    "--max-drop", type=float, default=1.0, metavar="POINTS", help="Accuracy that may be lost [1]."
)
@click.option("--force", is_flag=True, help="Export a model that is no better than guessing.")
@click.option("--replace", is_flag=True, help="Replace another model's files in the folder.")
@click.option("--data", type=click.Path(), help="For a Keras file: pictures to calibrate on.")
@options.labels
@options.normalize
@options.bgr
@options.size
@options.center_crop
@options.columns
@options.as_json
def command(run: Path | None, as_json: bool, **flags: Any) -> None:
    """Write RUN as verified TFLite and ONNX files.

    RUN is a run folder (by default the newest), or your own .keras or .h5 file. Each file is
    compared with the Keras model. One that gives other answers is not kept, and the command fails.

    \b
    Example:
      edgecls export --int8
      edgecls export runs/mnist --int8 --format tflite --out models/
      edgecls export runs/mnist --format micro
      edgecls export keras_model.h5 --int8 --data photos/ --normalize symmetric
    """
    from edgecls.modelfile.variants import choose_variant
    from edgecls_export import ExportError, export

    show = _print_json if as_json else _print_table
    try:
        result = export(run, **flags)
    except ExportError as error:
        show(error.export)
        raise
    show(result)
    printing.print_next("predict", choose_variant(result.folder)[0], "photo.jpg")


def _print_json(result: "Export") -> None:
    printing.print_json(asdict(result) | {"folder": str(result.folder)})


def _print_table(result: "Export") -> None:
    printing.print_table(*result.table(), text_columns=2)
