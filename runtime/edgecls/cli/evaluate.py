from pathlib import Path

import click

from edgecls.cli import emulated, options, output
from edgecls.errors import EdgeclsError

_MOST_CONFUSION_COLUMNS = 12


@click.command("evaluate")
@options.model
@click.argument("data", type=click.Path())
@options.labels
@options.bgr
@click.option(
    "--min-accuracy", type=click.FloatRange(0, 1), metavar="0..1", help="Fail under this accuracy."
)
@options.threads
@options.engine
@emulated.device
@options.as_json
def command(
    model: Path,
    data: str,
    labels: list[str] | None,
    bgr: bool,
    min_accuracy: float | None,
    threads: int | None,
    engine: str | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Score MODEL on DATA's test split, or on all of DATA if it has none.

    \b
    Example:
      edgecls evaluate model.int8.tflite photos/
    """
    from edgecls.datasets import read_dataset
    from edgecls.evaluation import evaluate
    from edgecls.metrics import AutoencoderScores
    from edgecls.model import load

    emulated.continue_on(device)
    loaded = load(model, threads, engine)
    if min_accuracy is not None and not loaded.labels:
        raise click.UsageError("--min-accuracy is for classifiers, and this is an autoencoder.")
    scores = evaluate(loaded, read_dataset(data, labels, bgr))
    if as_json:
        output.print_json(scores.to_json())
    elif isinstance(scores, AutoencoderScores):
        click.echo(f"mse {scores.mse:.5f} (psnr {scores.psnr:.1f} dB) on {scores.count:,} pictures")
    else:
        shown = scores.labels if len(scores.labels) <= _MOST_CONFUSION_COLUMNS else []
        output.print_table(
            ["class", "pictures", "precision", "recall", *(f"→{name[:10]}" for name in shown)],
            [
                [
                    label,
                    str(figures["count"]),
                    *(output.metric(name, figures[name]) for name in ("precision", "recall")),
                    *map(str, called[: len(shown)]),
                ]
                for (label, figures), called in zip(
                    scores.per_class.items(), scores.confusion, strict=True
                )
            ],
        )
        click.echo(f"accuracy {scores.accuracy:.2%} on {scores.count:,} pictures")
    if not isinstance(scores, AutoencoderScores) and scores.accuracy < (min_accuracy or 0):
        raise EdgeclsError(
            f"The accuracy is {scores.accuracy:.4f}, under --min-accuracy {min_accuracy}."
        )
    output.print_next("bench", model)
