from dataclasses import asdict

import click

from edgecls.cli import options
from edgecls.display import printing
from edgecls.errors import EdgeclsError
from edgecls.system.terminal import printable, say

_EXAMPLES = 5


@click.command("check")
@click.argument("data", type=click.Path())
@options.labels
@options.columns
@click.option(
    "--strict",
    is_flag=True,
    help="Also fail if any file is unreadable, is in two classes, or is in two splits.",
)
@options.as_json
def command(
    data: str,
    labels: list[str] | None,
    file_column: str | None,
    label_column: str | None,
    strict: bool,
    as_json: bool,
) -> None:
    """Count the images in each class, and look for problems in DATA.

    It finds unreadable files, duplicates, images that are in two classes, and test images that are
    also in the training data. It changes nothing. It fails where training would: if a class is
    empty or a copy of another, or if too many files are unreadable.

    \b
    Example:
      edgecls check photos/
      edgecls check photos.zip --json
    """
    from edgecls.datasets import read_dataset
    from edgecls.datasets.quality.findings import Findings
    from edgecls.datasets.quality.survey import survey

    dataset = read_dataset(data, labels, file_column=file_column, label_column=label_column)
    found = Findings.of(seen := survey(dataset))
    if as_json:
        printing.print_json(asdict(found))
    else:
        splits = found.splits
        names = dict.fromkeys(label for counts in splits.values() for label in counts)
        rows = [[n or "(no label)", *(f"{c.get(n, 0):,}" for c in splits.values())] for n in names]
        printing.print_table(["class", *splits], rows)
        remarks = [*found.errors, *found.remarks(_EXAMPLES)]
        for line in remarks or ["No unreadable files, duplicates, conflicts or leaks."]:
            click.echo(printable(line))
        if found.fixed_camera:
            say(
                f"{found.fixed_camera:,} images share a fixed camera's view, so only exact "
                "copies among them count. Take test images from another day."
            )
        if any(len(groups) > _EXAMPLES for groups in (found.duplicates, found.near_duplicates)):
            say("--json lists them all.")
    usable = seen.readable_part()
    is_classes = len(dataset.labels) > 1 and not dataset.has_only_good_training
    if is_classes and "train" in dataset.splits:
        usable.check_trainable(data)
        seen.check_classes_differ()
    if strict and (found.unreadable or found.conflicts or found.leaks):
        raise EdgeclsError(
            "--strict fails because a file is unreadable, is in two classes, or is in two splits."
        )
    if not is_classes:
        say("A classifier needs two classes or more. This can train a defect detector.")
    elif normal := dataset.normal_class(None):
        say(f"To find any defect, and not only kinds like these, learn {normal!r}: --task anomaly.")
    printing.print_next("train", data, *([] if dataset.labels else ["--task", "anomaly"]))
