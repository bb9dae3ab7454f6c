"""Showing the search's result: the frontier as a table and a plot, and why the winner won."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from edgecls.display.plots import save
from edgecls.display.printing import say_table
from edgecls.system.files import write_file
from edgecls.system.terminal import say
from edgecls_devices import Speed
from edgecls_train.scenes.expectation import can_estimate
from edgecls_train.search.trials import Trial, evidence_is_thin, frontier, most_accurate
from edgecls_train.settings import Settings

_MOST_ROWS = 8


def present(
    trials: Sequence[Trial],
    winner: Trial,
    lone: Sequence[int],
    settings: Settings,
    speed: Speed,
    folder: Path,
) -> None:
    """`lone` classes are all one scene. As in the expected accuracy, they are left out."""
    counted = winner.targets[~np.isin(winner.targets, lone)]
    telling = can_estimate(counted, winner.logits.shape[1]) and not settings.fast
    lone = lone if telling else ()
    accuracy = {trial: trial.accuracy(lone) for trial in trials}
    edge = frontier(trials, lone)
    if telling:
        spread = np.linspace(0, len(edge) - 1, min(len(edge), _MOST_ROWS)).round().astype(int)
        shown = sorted(dict.fromkeys([*(edge[at] for at in spread), winner]), key=_ms)
        rows = [
            ["→" if t is winner else "", _name(t), f"{accuracy[t]:.1%}", f"{_ms(t):.3g}"]
            for t in shown
        ]
        say_table(["", "candidate", "accuracy", "ms"], rows, text_columns=2)
        say(
            f"Accuracy is on {len(counted):,} held-out images. "
            f"Times are estimates for {speed.device}."
        )
    reason = _reason(winner, most_accurate(trials), settings)
    if telling and (gap := round(100 * accuracy[edge[-1]], 1) - round(100 * accuracy[winner], 1)):
        ratio = _ms(edge[-1]) / _ms(winner)
        reason += f". The most accurate is {gap:.1f} points ahead, and takes {ratio:.1f}× the time"
    say(f"Chose {_name(winner)}: {reason}.")

    record = {
        "device": speed.device,
        "method": speed.method,
        "winner": trials.index(winner),
        "reason": reason,
        "trials": [
            {
                "candidate": str(t.candidate),
                "tuned": t.tuned,
                "accuracy": accuracy[t],
                "loss": t.loss,
            }
            | {"estimate": asdict(t.candidate.estimate)}
            for t in trials
        ],
    }
    write_file(folder / "search.json", json.dumps(record, indent=1) + "\n")
    _plot(accuracy, edge, winner, speed, folder / "frontier.png")


def _name(trial: Trial) -> str:
    return f"{trial.candidate}{', tuned' if trial.tuned and trial.candidate.cuts else ''}"


def _ms(trial: Trial) -> float:
    return trial.candidate.ms


def _reason(winner: Trial, best: Trial, settings: Settings) -> str:
    if settings.arch != "auto":
        return "--arch names it"
    if settings.budget_ms is not None:
        return f"no candidate within {settings.budget_ms:g} ms is clearly more accurate"
    if settings.prefer == "accuracy":
        return "no candidate is clearly more accurate"
    if evidence_is_thin(winner.targets) and winner.candidate == best.candidate:
        return "there are too few different images to show that a faster candidate is as accurate"
    return "nothing much faster is about as accurate as the best"


def _plot(
    accuracy: Mapping[Trial, float], edge: list[Trial], winner: Trial, speed: Speed, path: Path
) -> None:
    trials = list(accuracy)
    best = most_accurate(trials)

    def points(some: Sequence[Trial]) -> tuple[list[float], list[float]]:
        return [each.candidate.ms for each in some], [accuracy[each] for each in some]

    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(each.candidate.network for each in trials):
        family = [each for each in trials if each.candidate.network == name]
        close = [each.keeps_up_with(best) for each in family]
        axes.scatter(*points(family), s=[36 if each else 8 for each in close], label=name)
    axes.step(*points(edge), where="post", color="grey", linewidth=1, zorder=0)
    if tuned := [each for each in trials if each.tuned]:
        axes.scatter(
            *points(tuned), s=110, facecolor="none", edgecolor="black", label="fully trained"
        )
    axes.scatter(*points([winner]), s=220, marker="*", color="crimson", label="chosen")
    axes.set(xscale="log", ylabel="held-out accuracy")
    axes.set_xlabel(f"estimated ms from photo to label on {speed.device}", parse_math=False)
    axes.set_title(_name(winner))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", title="large: within about a point")
    save(figure, path)
