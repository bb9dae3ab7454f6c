from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgecls.cli import emulated, options
from edgecls.display import printing
from edgecls.display.numbers import roughly
from edgecls.errors import EdgeclsError, require_extra
from edgecls.system.terminal import say

if TYPE_CHECKING:
    from edgecls.latency import Comparison
    from edgecls_devices import Profile

Report = dict[str, Any]


@dataclass(frozen=True)
class _Job:
    model: Path
    pictures: tuple[Path, ...]
    threads: int | None
    engine: str | None
    duration: float | None
    against: Path | None
    max_slowdown: float | None
    max_ms: float | None
    profile: bool
    store: bool


@click.command("bench")
@options.model
@click.argument("pictures", metavar="[IMAGES]...", nargs=-1, type=options.path)
@click.option(
    "--threads",
    type=options.whole(1, options.MOST_THREADS),
    metavar="N",
    help="How many CPU threads work on each image (default: 1 for a file, and 1, 2 and 4 in turn "
    "for a folder).",
)
@options.engine
@click.option(
    "--duration",
    type=float,
    metavar="SECONDS",
    help="Run for this long, and show how the speed changes (default: 1).",
)
@click.option(
    "--against",
    type=options.path,
    metavar="OTHER",
    help="Compare the speed with that of the model OTHER.",
)
@click.option(
    "--max-slowdown",
    type=options.decimal(-99, 1e6),
    metavar="PERCENT",
    help="Fail if MODEL is more than PERCENT slower than OTHER.",
)
@click.option(
    "--max-ms",
    type=options.decimal(0, 1e9),
    metavar="MS",
    help="Fail if the mean time is over MS milliseconds.",
)
@emulated.device
@click.option("--profile", is_flag=True, help="List the slowest operations of an .onnx model.")
@click.option(
    "--store",
    is_flag=True,
    help="Remember which file in the export folder is fastest on this CPU, and use it from now on.",
)
@click.option(
    "--plot", type=options.path, metavar="FILE", help="Save a chart of the result, as .png or .svg."
)
@click.option("--markdown", is_flag=True, help="Print the result as Markdown, for a CI summary.")
@options.as_json
def command(
    device: str | None, plot: Path | None, markdown: bool, as_json: bool, **flags: Any
) -> None:
    """Measure how long MODEL takes from photo to label.

    It times IMAGES (files or folders), or else a made-up 640×480 camera frame. If MODEL is an
    export folder, it compares all its files, engines and thread counts. If it is a scene, it times
    one frame through every region. With --device, it counts instructions on an emulated board. Use
    --max-slowdown or --max-ms to fail a CI job when a model gets slower.

    \b
    Example:
      edgecls bench model.int8.tflite photos/
      edgecls bench new.tflite --against old.tflite --max-slowdown 10
      edgecls bench new.tflite --against old.tflite --max-slowdown 1 --device pi4
    """
    from edgecls.cli import bench_report
    from edgecls_devices import find_profile

    job = _Job(**flags)
    board = find_profile(device) if device else None
    board = None if board and board.is_this_machine else board
    for mistake, message in [
        (job.max_slowdown is not None and not job.against, "--max-slowdown needs --against."),
        (job.store and not job.model.is_dir(), "--store needs an export folder."),
        (markdown and as_json, "Choose one of --json and --markdown."),
    ]:
        if mistake:
            raise click.UsageError(message)
    options.check_output(plot, "--plot", ".png", ".svg")
    if plot:
        require_extra("plot", "--plot", "matplotlib")

    say(f"Counting instructions on {board.name}" if board else f"Timing {job.model}")
    report = _counted(job, board) if board else _timed(job)
    bench_report.show(report, as_json, markdown, sustained=job.duration is not None)
    if plot:
        bench_report.plot(report, plot)
    if report["failures"]:
        raise EdgeclsError(" ".join(report["failures"]))
    printing.print_next("deploy", job.model, "user@host")


def _timed(job: _Job) -> Report:
    from edgecls.latency import bench, compare
    from edgecls.latency.footprint import load_to_time
    from edgecls.latency.operations import costliest_operations
    from edgecls.modelfile.variants import store_ranking
    from edgecls.system.machine import describe_machine

    seconds = 1.0 if job.duration is None else job.duration
    report: Report = {"machine": describe_machine()}
    if job.profile:
        report["operations"] = costliest_operations(job.model, job.engine)
    timings = bench(job.model, job.pictures, job.threads, job.engine, seconds)
    if job.store:
        ranking = [(Path(t.model).name, t.engine, t.threads, t.stages_ms["infer"]) for t in timings]
        store_ranking(Path(timings[0].model).parent, ranking)
    # The gates judge what a program would get from loading MODEL, not the best row.
    loaded = load_to_time(job.model, job.threads, job.engine)
    if job.store:
        say(f"On this CPU, {job.model} now gives {loaded.lone}.")
    comparison = None
    if job.against:
        paths = (job.model, job.against)
        comparison = compare(*paths, job.pictures, job.max_slowdown, job.threads, job.engine)
    report |= {"results": [*map(asdict, timings)], **_verdict(comparison)}
    if job.max_ms is not None:
        in_use = [t for t in timings if (t.model, t.threads) == (str(loaded.path), loaded.threads)]
        # A stored thread count need not be among those that a folder is tried on.
        (timing,) = in_use or bench(loaded.path, job.pictures, loaded.threads, job.engine, seconds)
        if (mean := timing.total_ms["mean"]) > job.max_ms:
            report["failures"].append(
                f"The mean is {roughly(mean)} ms, over --max-ms {job.max_ms:g}."
            )
    return report


def _counted(job: _Job, board: "Profile") -> Report:
    from edgecls.latency import Comparison
    from edgecls_devices.emulation import Count, count_instructions, prepare

    if job.duration or job.max_ms is not None or job.profile or job.store or (job.threads or 1) > 1:
        raise click.UsageError(
            "An emulator can count instructions on one thread, but cannot measure time. "
            "--duration, --max-ms, --profile, --store and --threads need the real board."
        )
    emulator = prepare(board)

    def fewest_first(model: Path) -> list[Count]:
        counts = count_instructions(emulator, [model], job.pictures, job.engine)
        return sorted(counts, key=lambda count: count.instructions["total"])

    counts = fewest_first(job.model)
    comparison = None
    if job.against:
        new, old = counts[0], fewest_first(job.against)[0]
        exact = 100 * (new.instructions["total"] / old.instructions["total"] - 1)
        comparison = Comparison(new.model, old.model, exact, exact, exact, 1, job.max_slowdown)
    machine = {"cpu": board.description, "system": board.system, "emulated": board.name}
    return {"machine": machine, "results": [*map(asdict, counts)], **_verdict(comparison)}


def _verdict(comparison: "Comparison | None") -> Report:
    if comparison is None:
        return {"failures": []}
    failure = (
        f"It is {comparison.slowdown:.1f}% slower, over --max-slowdown {comparison.max_slowdown}."
    )
    return {
        "comparison": asdict(comparison) | {"decided": comparison.decided},
        "failures": [failure] if comparison.failed else [],
    }
