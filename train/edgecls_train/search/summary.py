"""Showing the search's result: the frontier as a table and a plot, and why the winner won."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from edgecls.display.plots import save
from edgecls.display.printing import say_table
from edgecls.system.files import write_file
from edgecls.system.terminal import say
from edgecls_devices import Speed
from edgecls_train.search.trials import Trial, evidence_is_thin, frontier, most_accurate
from edgecls_train.settings import Settings


def present(
    trials: Sequence[Trial], winner: Trial, settings: Settings, speed: Speed, folder: Path
) -> None:
    best = most_accurate(trials)
    shown = sorted(dict.fromkeys([*frontier(trials), winner, best]), key=lambda t: t.candidate.ms)
    rows = []
    for trial in shown:
        time = trial.candidate.estimate
        behind = "-" if trial is best else "{:.1f}±{:.1f}".format(*_in_points(trial, best))
        cells = f"{trial.accuracy:.1%}", behind, f"{time.ms:.3g}", f"{time.low:.2g}–{time.high:.3g}"
        rows.append(["→" if trial is winner else "", _name(trial), *cells])
    say_table(["", "candidate", "accuracy", "behind", "ms", "range"], rows, text_columns=2)
    say("Accuracy is on held-out pictures. Points behind the best count a close call as a half.")
    say(f"Times are estimates for {speed.device}, from {speed.method}.")
    reason = _reason(winner, best, settings)
    say(f"Chose {_name(winner)}, at {winner.candidate.estimate} on {speed.device}: {reason}.")

    record = {
        "device": speed.device,
        "method": speed.method,
        "winner": trials.index(winner),
        "reason": reason,
        "trials": [
            {
                "candidate": str(t.candidate),
                "tuned": t.tuned,
                "accuracy": t.accuracy,
                "loss": t.loss,
            }
            | {"estimate": asdict(t.candidate.estimate)}
            for t in trials
        ],
    }
    write_file(folder / "search.json", json.dumps(record, indent=1) + "\n")
    _plot(trials, winner, best, speed, folder / "frontier.png")


def _name(trial: Trial) -> str:
    return f"{trial.candidate}{', tuned' if trial.tuned and trial.candidate.cuts else ''}"


def _in_points(trial: Trial, best: Trial) -> tuple[float, float]:
    shortfall, error = trial.shortfall(best)
    return 100 * max(0, shortfall), 100 * error


def _reason(winner: Trial, best: Trial, settings: Settings) -> str:
    if settings.arch != "auto":
        return "--arch names it"
    if settings.budget_ms is not None:
        return f"it is the most accurate candidate within {settings.budget_ms:g} ms"
    if settings.prefer == "accuracy":
        return "no candidate is clearly more accurate"
    if winner.candidate != best.candidate:
        shortfall, error = _in_points(winner, best)
        return (
            f"it is {best.candidate.ms / winner.candidate.ms:.1f}× as fast as the most accurate "
            f"candidate ({best.candidate}) and {shortfall:.1f} ± {error:.1f} "
            "points behind it, and nothing much faster stays within about a point"
        )
    if evidence_is_thin(winner.targets):
        return "there are too few pictures to show that a faster candidate is as accurate"
    return "it is the most accurate, and nothing much faster was shown to be within about a point"


def _plot(trials: Sequence[Trial], winner: Trial, best: Trial, speed: Speed, path: Path) -> None:
    def points(some: Sequence[Trial]) -> tuple[list[float], list[float]]:
        return [each.candidate.ms for each in some], [each.accuracy for each in some]

    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(each.candidate.network for each in trials):
        family = [each for each in trials if each.candidate.network == name]
        close = [each.keeps_up_with(best) for each in family]
        axes.scatter(*points(family), s=[36 if each else 8 for each in close], label=name)
    axes.step(*points(frontier(trials)), where="post", color="grey", linewidth=1, zorder=0)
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
