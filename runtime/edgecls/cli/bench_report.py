"""Showing what `bench` measured. Every form is made from the JSON report."""

from pathlib import Path
from typing import Any

import click

from edgecls.display import numbers, printing
from edgecls.latency import STAGES

Report = dict[str, Any]


def show(report: Report, as_json: bool, markdown: bool, sustained: bool) -> None:
    if as_json:
        printing.print_json(report)
        return
    table = printing.print_markdown_table if markdown else printing.print_table
    paragraph = _print_markdown_paragraph if markdown else click.echo
    machine, results = report["machine"], report["results"]
    if "emulated" in machine:
        paragraph(f"Emulated {machine['cpu']}. Instructions for each image:")
        rows = [[*_names(r), *(f"{n:,}" for n in r["instructions"].values())] for r in results]
        table(["model", "engine", *STAGES, "total"], rows, 2)
    else:
        paragraph(_describe(machine, results))
        headings = ["threads", *STAGES, "mean", "p50", "p90", "p99", "per s", "load", "peak MB"]
        table(["model", "engine", *headings], map(_timing_row, results), 2)
    for result in results:
        name = " on ".join(_names(result))
        if result["passed_on"] is not None:
            paragraph(f"{name}: {_two_stages(result)}")
        if sustained:
            paragraph(
                f"{name}, over time: {' '.join(map(numbers.milliseconds, result['timeline_ms']))}"
            )
        if result.get("throttled"):
            paragraph(
                f"THROTTLED ({', '.join(result['throttled'])}): {name} ran slower than it can."
            )
    if "operations" in report:
        paragraph(f"The costliest operations, by {report['operations']['engine']}:")
        shares = [[name, f"{share:.1%}"] for name, share in report["operations"]["shares"].items()]
        table(["operation", "share"], shares, 1)
    if "comparison" in report:
        paragraph(_compared(report["comparison"]))
    if markdown:
        for failure in report["failures"]:
            paragraph(f"FAILED: {failure}")


def plot(report: Report, path: Path) -> None:
    from edgecls.display.plots import plot_stages

    emulated = "emulated" in report["machine"]
    bars = [
        (
            f"{', '.join(_names(result))} ×{result['threads']}",
            result.get("stages_ms") or {s: n / 1e6 for s, n in result["instructions"].items()},
        )
        for result in report["results"]
    ]
    plot_stages(STAGES, bars, "million instructions, emulated" if emulated else "ms", path)


def _print_markdown_paragraph(text: str) -> None:
    click.echo(printing.markdown_text(text) + "\n")


def _names(result: Report) -> list[str]:
    return [Path(result["model"]).name, result["engine"]]


def _describe(machine: Report, results: list[Report]) -> str:
    facts = [machine["cpu"], f"{machine['cores']} cores"]
    facts += [f"governor {machine['governor']}"] if machine["governor"] else []
    if temperatures := [result["celsius"] for result in results if result["celsius"]]:
        facts.append(f"{max(temperatures):.0f} °C")
    return f"{', '.join(facts)}. Times are in ms."


def _timing_row(result: Report) -> list[str]:
    times = [*result["stages_ms"].values(), *result["total_ms"].values()]
    return [
        *_names(result),
        str(result["threads"]),
        *map(numbers.milliseconds, times),
        *(
            f"{result[key]:.0f}" if result[key] else "-"
            for key in ("per_second", "load_ms", "peak_rss_mb")
        ),
    ]


def _two_stages(result: Report) -> str:
    if "worst_ms" in result:
        worst = f"{numbers.milliseconds(result['worst_ms'])} ms"
    else:
        worst = f"{result['worst_instructions']:,} instructions"
    return (
        f"the quick network passes on {result['passed_on']:.0%} of these images. "
        f"The worst case, the largest image through both networks, takes {worst}."
    )


def _compared(comparison: Report) -> str:
    text = "{model} takes {slowdown:+.1f}% against {against}"
    if comparison["rounds"] > 1:
        text += " ({low:+.1f}% to {high:+.1f}%, {rounds} rounds)"
    text += (
        "." if comparison["decided"] else ". That is too close to the limit to tell, so it passes."
    )
    return text.format_map(comparison)
