"""Showing the search's result: the frontier as a table and a plot, and why the winner won."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from edgecls.display.numbers import roughly
from edgecls.display.plots import save
from edgecls.display.printing import say_table
from edgecls.system.terminal import say
from edgecls_devices import Speed
from edgecls_train.report.plots import draw_frontier, frontier_axes
from edgecls_train.run.choice import save_search
from edgecls_train.scenes.expectation import can_estimate
from edgecls_train.search.plans import Plan, pairs
from edgecls_train.search.trials import Trial, evidence_is_thin
from edgecls_train.settings import Settings

_MOST_ROWS = 8


def present(
    trials: Sequence[Trial],
    winner: Plan,
    lone: Sequence[int],
    settings: Settings,
    speed: Speed,
    folder: Path,
) -> None:
    """`lone` classes are all one scene. As in the expected accuracy, they are left out."""
    targets = winner.main.targets
    counted = ~np.isin(targets, lone)
    telling = can_estimate(targets[counted], winner.scores.shape[1]) and not settings.fast
    counted |= not telling
    alone = [Plan(trial) for trial in trials]
    winner = winner if winner.quick else alone[trials.index(winner.main)]
    limits = [*pairs(winner.members[:-1], [winner.main])]
    accuracy = {plan: plan.accuracy(counted) for plan in (*alone, *limits, winner)}
    edge = _frontier([plan for plan in alone if plan.main.stands_alone], accuracy)
    if telling:
        spread = np.linspace(0, len(edge) - 1, min(len(edge), _MOST_ROWS)).round().astype(int)
        members = [alone[trials.index(member)] for member in winner.members]
        shown = dict.fromkeys([*(edge[at] for at in spread), *members, winner])
        marks = {**dict(zip(members, "12" if winner.quick else "", strict=False)), winner: "→"}
        rows = [
            [
                marks.get(plan, ""),
                "1, and then 2 if it is unsure" if plan.quick else _name(plan.main),
                f"{accuracy[plan]:.1%}",
                roughly(plan.ms),
            ]
            for plan in sorted(shown, key=lambda each: each.ms)
        ]
        say_table(["", "candidate", "accuracy", "ms"], rows, text_columns=2)
        say(
            f"Accuracy is on {counted.sum():,} held-out images. "
            f"Times are estimated means for {speed.device}."
        )
    reason = _reason(winner, settings)
    gap = round(100 * accuracy[edge[-1]], 1) - round(100 * accuracy[winner], 1)
    ratio = edge[-1].ms / winner.ms
    if telling and gap > 0 and ratio > 1:
        reason += f". The most accurate is {gap:.1f} points ahead, and takes {ratio:.1f}× the time"
    elif telling and gap > 0:
        reason += f". A faster one scored {gap:.1f} points more, which may well be chance"
    say(f"Chose {_title(winner, ' ')}: {reason}.")
    if speed.memory:
        say(f"It needs about {winner.main.candidate.memory}. {speed.device} has {speed.memory}.")
        for plan in (plan for plan in alone if telling and not plan.main.candidate.fits):
            say(_cost_of_limit(plan, accuracy[plan] - accuracy[edge[-1]]))
    if winner.quick:
        say(
            f"The quick network passes on about {winner.passed_on:.0%} of the images. One of those "
            f"takes {winner.estimate(winner.worst_ms)}, which is the worst case."
        )

    tried = [
        {
            "candidate": str(plan.main.candidate),
            "tuned": plan.main.tuned,
            "accuracy": accuracy[plan],
            "loss": plan.main.loss,
            "estimate": asdict(plan.main.candidate.estimate),
        }
        for plan in alone
    ]
    main, quick = trials.index(winner.main), winner.quick and trials.index(winner.quick)
    save_search(folder, speed, winner=main, quick=quick, reason=reason, trials=tried)
    _plot(accuracy, alone, edge, limits, winner, speed, folder / "frontier.png")


def _cost_of_limit(unlimited: Plan, gain: float) -> str:
    candidate = unlimited.main.candidate
    verdict = f"about {100 * gain:.1f} points of accuracy" if gain > 0.0005 else "no accuracy"
    return f"The limit costs {verdict}, against {candidate}, which needs {candidate.memory}."


def _frontier(plans: Sequence[Plan], accuracy: Mapping[Plan, float]) -> list[Plan]:
    kept: list[Plan] = []
    for plan in sorted(plans, key=lambda each: (each.ms, -accuracy[each])):
        if not kept or accuracy[plan] > accuracy[kept[-1]]:
            kept.append(plan)
    return kept


def _name(trial: Trial) -> str:
    return f"{trial.candidate}{', tuned' if trial.tuned and trial.candidate.cuts else ''}"


def _title(plan: Plan, gap: str) -> str:
    return f",{gap}and then ".join(map(_name, plan.members))


def _reason(winner: Plan, settings: Settings) -> str:
    if settings.arch != "auto":
        return "--arch names it"
    if settings.budget_ms is not None:
        return f"no candidate within {settings.budget_ms:g} ms is clearly more accurate"
    if settings.prefer == "accuracy":
        return "no candidate is clearly more accurate"
    if evidence_is_thin(winner.main.targets):
        return "there are too few different images to show that a faster candidate is as accurate"
    return "it has the best balance of accuracy and time"


def _plot(
    accuracy: Mapping[Plan, float],
    alone: list[Plan],
    edge: list[Plan],
    limits: list[Plan],
    winner: Plan,
    speed: Speed,
    path: Path,
) -> None:
    def points(some: Sequence[Plan]) -> tuple[list[float], list[float]]:
        return [each.ms for each in some], [accuracy[each] for each in some]

    figure, axes = frontier_axes(_title(winner, "\n"), "held-out accuracy", speed.device)
    for name in dict.fromkeys(each.main.candidate.network for each in alone):
        family = [p for p in alone if p.main.candidate.network == name and p.main.stands_alone]
        axes.scatter(*points(family), s=14, label=name)
    if others := [each for each in alone if not each.main.stands_alone]:
        axes.scatter(*points(others), s=14, color="silver", label="cannot be used alone")
    if tuned := [each for each in alone if each.main.tuned]:
        axes.scatter(*points(tuned), s=90, facecolor="none", edgecolor="black", label="tuned")
    if limits:
        axes.plot(*points(limits), color="crimson", label="two stages, at each threshold")
    axes.yaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5]))  # which print without rounding
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    draw_frontier(axes, points(edge), points([winner]))
    save(figure, path)
