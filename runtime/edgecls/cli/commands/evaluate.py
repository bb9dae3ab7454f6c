from pathlib import Path
from typing import Any

import click

from edgecls.cli import emulated, options
from edgecls.display import printing
from edgecls.errors import EdgeclsError
from edgecls.system.terminal import printable, say


@click.command("evaluate")
@options.model
@click.argument("data", type=click.Path())
@click.option(
    "--min-accuracy", type=click.FloatRange(0, 1), metavar="0..1", help="Fail under this accuracy."
)
@click.option("--normal", metavar="CLASS", help="For an autoencoder: the class that is no anomaly.")
@click.option(
    "--noise", type=click.FloatRange(0, 1), default=0.0, metavar="SIGMA", help="Test denoising."
)
@options.columns
@options.loading
@emulated.device
@options.as_json
def command(
    model: Path,
    data: str,
    min_accuracy: float | None,
    file_column: str | None,
    label_column: str | None,
    loading: dict[str, Any],
    device: str | None,
    as_json: bool,
    **for_autoencoders: Any,
) -> None:
    """Score MODEL on DATA's test split, else on its validation split, else on all of it.

    \b
    Example:
      edgecls evaluate model.int8.tflite photos/
    """
    from edgecls.datasets import read_dataset
    from edgecls.evaluation import evaluate
    from edgecls.model import load
    from edgecls.modelfile.container import read_model_file

    emulated.continue_on(device)
    # --labels and --bgr describe another tool's model, or else the arrays.
    ours = model.is_dir() or read_model_file(model).manifest
    names = loading.pop("labels") if ours else None
    dataset = read_dataset(
        data,
        names,
        needed=None if names else "test",
        file_column=file_column,
        label_column=label_column,
    )
    if loading["bgr"] and (ours or dataset.holds_arrays):
        dataset, loading["bgr"] = dataset.with_red_first(), False
    loaded = load(model, **loading)
    loaded.task.accept(min_accuracy=min_accuracy)
    scores = evaluate(loaded, dataset, **for_autoencoders)
    split = dataset.evaluated_split
    if as_json:
        printing.print_json({"model": str(loaded.path), "split": split, **scores.to_json()})
    else:
        pictures = "all" if split == "train" else f"the {split} split"
        click.echo(printable(f"{loaded.path} on {pictures} of {data}"))
        if table := scores.table():
            printing.print_table(table[0], table[1:])
        click.echo("\n".join(scores.lines()))
    if split == "train" and loaded.manifest.provenance.get("data") == Path(data).absolute().stem:
        say("It was trained on these pictures, so expect less on new ones.")
    if min_accuracy is not None and scores.accuracy < min_accuracy:
        raise EdgeclsError(
            f"The accuracy is {scores.accuracy:.4f}, under --min-accuracy {min_accuracy}."
        )
    printing.print_next("bench", model)
