from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgecls.cli import emulated, options
from edgecls.display import printing
from edgecls.display.numbers import metric
from edgecls.errors import EdgeclsError

if TYPE_CHECKING:
    from edgecls.tasks.classification import AutoencoderScores, ClassifierScores

_MOST_CONFUSION_COLUMNS = 12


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
    from edgecls.tasks.classification import ClassifierScores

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
    if min_accuracy is not None and not loaded.labels:
        raise click.UsageError("--min-accuracy is for classifiers, and this is an autoencoder.")
    scores = evaluate(loaded, dataset, **for_autoencoders)
    split = dataset.evaluated_split
    if as_json:
        printing.print_json({"model": str(loaded.path), "split": split, **scores.to_json()})
    else:
        pictures = "all" if split == "train" else f"the {split} split"
        click.echo(printing.printable(f"{loaded.path} on {pictures} of {data}"))
        _print_classes(scores) if isinstance(scores, ClassifierScores) else _print_errors(scores)
    if split == "train" and loaded.manifest.provenance.get("data") == Path(data).absolute().stem:
        click.echo("It was trained on these pictures, so expect less on new ones.", err=True)
    if isinstance(scores, ClassifierScores) and scores.accuracy < (min_accuracy or 0):
        raise EdgeclsError(
            f"The accuracy is {scores.accuracy:.4f}, under --min-accuracy {min_accuracy}."
        )
    printing.print_next("bench", model)


def _print_classes(scores: "ClassifierScores") -> None:
    shown = scores.labels if len(scores.labels) <= _MOST_CONFUSION_COLUMNS else []
    rows = [
        [
            label,
            str(figures["count"]),
            *(metric(name, figures[name]) for name in ("precision", "recall")),
            *map(str, called[: len(shown)]),
        ]
        for (label, figures), called in zip(scores.per_class.items(), scores.confusion, strict=True)
        if shown or figures["count"]
    ]
    called = (printing.printable(f"→{name[:10]}") for name in shown)
    printing.print_table(["class", "pictures", "precision", "recall", *called], rows)
    click.echo(f"accuracy {scores.accuracy:.2%} on {scores.count:,} pictures")


def _print_errors(scores: "AutoencoderScores") -> None:
    click.echo(f"mse {scores.mse:.5f} (psnr {scores.psnr:.1f} dB) on {scores.count:,} pictures")
    if scores.gain_db is not None:
        click.echo(f"gain {scores.gain_db:.1f} dB over the noisy pictures")
    if scores.auroc is not None:
        click.echo(f"auroc {scores.auroc:.4f}")
    if scores.detected is not None:
        click.echo(
            f"the threshold finds {scores.detected:.1%} of the anomalies, with false alarms on "
            f"{scores.false_alarms:.1%} of the normal pictures"
        )
