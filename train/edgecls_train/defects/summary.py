"""Showing the search's result, as a table and a plot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from edgecls.display.numbers import roughly
from edgecls.display.plots import save
from edgecls.display.printing import say_table
from edgecls.system.terminal import say
from edgecls_devices import Speed
from edgecls_train.defects.trials import Trial
from edgecls_train.report.plots import draw_frontier, frontier_axes
from edgecls_train.run.choice import save_search
from edgecls_train.settings import Settings


def present(
    trials: Sequence[Trial],
    winner: Trial,
    real: int,
    settings: Settings,
    speed: Speed,
    folder: Path,
) -> None:
    """`real` is the number of real defects that had a say."""
    edge: list[Trial] = []
    for trial in sorted(trials, key=lambda each: each.estimate.ms):
        edge += [trial] if not edge or trial.auroc > edge[-1].auroc or trial is winner else []
    rows = [
        ["→" if t is winner else "", str(t.candidate), f"{t.auroc:.3f}", roughly(t.estimate.ms)]
        for t in edge
    ]
    say_table(["", "candidate", "auroc", "ms"], rows, text_columns=2)
    judged_on = f"made-up defects and {real:,} real ones" if real else "made-up defects"
    say(
        f"AUROC is on {judged_on}. Many made-up ones are barely visible, so it only ranks the "
        f"candidates. Times are estimates for {speed.device}."
    )
    reason = "it has the best balance of AUROC and time"
    if not settings.seeks_speed:
        within = f" within {settings.budget_ms:g} ms" if settings.budget_ms else ""
        reason = f"no candidate{within} is clearly better at finding defects"
    say(f"Chose {winner.candidate}: {reason}.")
    tried = [asdict(each) | {"candidate": str(each.candidate)} for each in trials]
    save_search(folder, speed, winner=trials.index(winner), reason=reason, trials=tried)

    def points(some: Sequence[Trial]) -> tuple[list[float], list[float]]:
        return [each.estimate.ms for each in some], [each.auroc for each in some]

    figure, axes = frontier_axes(str(winner.candidate), f"AUROC on {judged_on}", speed.device)
    for name in dict.fromkeys(each.candidate.network for each in trials):
        axes.scatter(*points([t for t in trials if t.candidate.network == name]), s=18, label=name)
    draw_frontier(axes, points(edge), points([winner]))
    save(figure, folder / "frontier.png")
