from dataclasses import asdict
from pathlib import Path

import click

from edgecls.cli import options, output


@click.command("bench")
@options.model
@click.argument("pictures", nargs=-1, type=options.path)
@options.threads
@options.engine
@options.as_json
def command(
    model: Path, pictures: tuple[Path, ...], threads: int, engine: str | None, as_json: bool
) -> None:
    """Time MODEL from photo to label.

    It uses PICTURES (files or folders), or a synthetic 640×480 camera frame. Given an export
    folder, it compares every variant.

    \b
    Example:
      edgecls bench model.int8.tflite photos/
    """
    from edgecls.benchmark import STAGES, bench
    from edgecls.machine import describe_machine

    timings = bench(model, pictures, threads, engine)
    machine = describe_machine()
    if as_json:
        output.print_json({"machine": machine, "results": [asdict(each) for each in timings]})
        return
    click.echo(f"{machine['cpu']}, {threads} of {machine['cores']} cores. Times are in ms.")
    output.print_table(
        ["model", "engine", *STAGES, "mean", "p50", "p90", "p99", "load", "peak MB"],
        [
            [
                Path(timing.model).name,
                timing.engine,
                *map(output.milliseconds, [*timing.stages_ms.values(), *timing.total_ms.values()]),
                f"{timing.load_ms:.0f}",
                f"{timing.peak_rss_mb:.0f}" if timing.peak_rss_mb else "-",
            ]
            for timing in timings
        ],
        text_columns=2,
    )
