from pathlib import Path

import click

from edgecls.cli import options, output

_MOST_CONFUSION_COLUMNS = 12


@click.command("evaluate")
@options.model
@click.argument("data", type=click.Path())
@options.labels
@options.bgr
@options.threads
@options.engine
@options.as_json
def command(
    model: Path,
    data: str,
    labels: list[str] | None,
    bgr: bool,
    threads: int,
    engine: str | None,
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

    scores = evaluate(load(model, threads, engine), read_dataset(data, labels, bgr))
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
    output.print_next("bench", model)
