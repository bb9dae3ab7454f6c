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
@click.option(
    "--int8",
    is_flag=True,
    help="Also write quantized int8 files, which are much smaller and usually faster.",
)
@click.option(
    "--fp16",
    is_flag=True,
    help="Also write fp16 files, which are half the size and run at the same speed.",
)
@click.option(
    "--format",
    "formats",
    type=click.Choice(list(TARGETS)),
    multiple=True,
    default=USUAL_TARGETS,
    help="Write only this format. micro is for microcontrollers and NPUs (default: tflite and "
    "onnx).",
)
@click.option(
    "--out", type=options.path, metavar="DIR", help="The folder to write to (default: RUN/export)."
)
@click.option(
    "--max-drop",
    type=float,
    default=1.0,
    metavar="POINTS",
    help="How many percentage points of accuracy a file may lose (default: 1).",
)
@click.option(
    "--force", is_flag=True, help="Export the model even if it is no better than guessing."
)
@click.option("--replace", is_flag=True, help="Remove another model's files from the folder.")
@click.option(
    "--data",
    type=click.Path(),
    help="For a Keras file: typical images, with which to quantize and test it.",
)
@options.labels
@options.normalize
@options.bgr
@options.size
@options.center_crop
@options.columns
@options.as_json
def command(run: Path | None, as_json: bool, **flags: Any) -> None:
    """Convert a trained model to TFLite and ONNX files for your device.

    RUN is a folder that `edgecls train` wrote (default: the newest), or your own .keras or .h5
    file. Each exported file is tested against the Keras model. If it gives other predictions, it is
    not kept and the command fails.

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
