from pathlib import Path
from typing import Any

import click

from edgecls.cli import emulated, options
from edgecls.display import printing
from edgecls.display.numbers import listed
from edgecls.errors import EdgeclsError
from edgecls.system.terminal import printable, say

_MOST_REJECTED = 0.1


@click.command("evaluate")
@options.model
@click.argument("data", type=click.Path())
@click.option(
    "--min-accuracy",
    type=options.decimal(0, 1),
    metavar="0..1",
    help="Fail if the accuracy is below this.",
)
@click.option(
    "--against",
    type=options.path,
    metavar="OLD",
    help="Compare with the model OLD, image by image.",
)
@click.option(
    "--max-drop",
    type=options.decimal(0, 100),
    metavar="POINTS",
    help="Fail if MODEL is clearly less accurate than OLD by more than this many percentage "
    "points.",
)
@click.option(
    "--normal",
    metavar="CLASS",
    help="For anomalies: the class of good images (default: good, normal or ok).",
)
@click.option(
    "--noise",
    type=options.decimal(0, 1),
    default=0.0,
    metavar="SIGMA",
    help="For an autoencoder: add this much noise, from 0 to 1, and measure how much it removes.",
)
@options.columns
@options.loading
@emulated.device
@options.as_json
def command(
    model: Path,
    data: str,
    min_accuracy: float | None,
    against: Path | None,
    max_drop: float | None,
    file_column: str | None,
    label_column: str | None,
    loading: dict[str, Any],
    device: str | None,
    as_json: bool,
    **for_anomalies: Any,
) -> None:
    """Measure MODEL's accuracy on labelled images.

    It uses DATA's test split if there is one, or else its validation split, or else all of it.
    Images of a class that MODEL does not know should get no label, and are counted separately.

    \b
    Example:
      edgecls evaluate model.int8.tflite photos/
      edgecls evaluate new.tflite photos/ --against old.tflite --max-drop 0
    """
    from edgecls.datasets import read_dataset
    from edgecls.evaluation import evaluate
    from edgecls.model import load

    if max_drop is not None and not against:
        raise click.UsageError("--max-drop compares two models. Add --against OLD.")
    emulated.continue_on(device)
    # --labels and --bgr describe another tool's model, or else the arrays.
    ours = _is_ours(model)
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
    for_old = _for_old_model(against, loading, names) if against else {}
    if ours:
        loading |= {
            name: None for name in ("normalize", "size", "center_crop") if for_old.get(name)
        }
    loaded = load(model, **loading)
    loaded.task.accept(min_accuracy=min_accuracy, against=against)
    old = against and load(against, **for_old)
    if old:
        old.task.accept(against=against)
    scores = evaluate(loaded, dataset, **for_anomalies)
    comparison = None
    if old:
        from edgecls.tasks.scores.comparison import Comparison

        comparison = Comparison.of(evaluate(old, dataset), scores)
    split = dataset.evaluated_split
    if as_json:
        record = {"model": str(loaded.path), "split": split, **scores.to_json()}
        printing.print_json(record | ({"comparison": comparison.to_json()} if comparison else {}))
    else:
        pictures = "all" if split == "train" else f"the {split} split"
        click.echo(printable(f"{loaded.path} on {pictures} of {data}"))
        if table := scores.table():
            printing.print_table(table[0], table[1:])
        compared = ["", f"Against {against}", *comparison.lines()] if comparison else []
        click.echo("\n".join(map(printable, [*scores.lines(), *compared])))
    if split == "train" and loaded.manifest.provenance.get("data") == Path(data).absolute().stem:
        say("It was trained on these images, so expect a lower accuracy on new ones.")
    if min_accuracy is not None:
        _check_accuracy(scores, min_accuracy)
    if comparison and max_drop is not None and 100 * comparison.interval[1] < -max_drop:
        raise EdgeclsError(
            f"It is {-100 * comparison.change:.1f} points worse than {against}, which is clearly "
            f"over --max-drop {max_drop:g}."
        )
    printing.print_next("bench", model)


def _for_old_model(old: Path, loading: dict[str, Any], names: list[str] | None) -> dict[str, Any]:
    """The flags that describe another tool's model go to whichever of the two is one."""
    if _is_ours(old):
        return {"threads": loading["threads"], "always_label": loading["always_label"]}
    return {"labels": names} | loading | {"engine": None}


def _is_ours(model: Path) -> bool:
    from edgecls.modelfile.container import read_model_file

    return model.is_dir() or read_model_file(model).manifest is not None


def _check_accuracy(scores: Any, least: float) -> None:
    if scores.accuracy is None:
        raise EdgeclsError(f"The data has none of the model's classes: {listed(scores.labels)}.")
    if scores.accuracy < least:
        raise EdgeclsError(f"The accuracy is {scores.accuracy:.4f}, under --min-accuracy {least}.")
    if scores.rejected > _MOST_REJECTED:
        raise EdgeclsError(
            f"{scores.rejected:.1%} of the images of its classes get no label. --min-accuracy "
            f"allows {_MOST_REJECTED:.0%}. Train on images like these, or add --always-label."
        )
    if scores.unknown and scores.unknown["rejected"] < 0.5:
        raise EdgeclsError(
            f"The model lacks {listed(scores.unknown['classes'])}, yet labels most of those "
            f"images, so --min-accuracy fails. Its classes are: {listed(scores.labels)}."
        )
