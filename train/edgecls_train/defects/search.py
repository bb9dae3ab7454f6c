"""Choosing a defect detector, one property at a time, and fitting it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from edgecls.errors import DataError, OptionError
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.terminal import Progress, say
from edgecls_devices import find_speed
from edgecls_train.backbones import BACKBONES, load_weights
from edgecls_train.backbones.backbone import build_maps
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples, decode_split, sample_of
from edgecls_train.data.problem import Problem
from edgecls_train.data.splits import Past
from edgecls_train.defects.candidates import (
    BANK_SIZES,
    DEEP,
    DEPTHS,
    MOST_CELLS,
    Candidate,
    list_inputs,
)
from edgecls_train.defects.finishing import finish
from edgecls_train.defects.painting import KINDS
from edgecls_train.defects.scoring import PROJECTION
from edgecls_train.defects.summary import present
from edgecls_train.defects.trials import Judge, Trial, evenly
from edgecls_train.fit.fitted import Fitted
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.run.choice import check_budget
from edgecls_train.run.record import Run
from edgecls_train.settings import Settings
from edgecls_train.tasks import Answers
from edgecls_train.tasks.defects import MADE_UP, REAL, TESTED, DefectTraining
from edgecls_train.work import estimate_for

# MobileNetV4 does as well as these on made-up defects, and worse on real ones. So it is only tried
# where a budget may call for its speed.
_BACKBONES, _FOR_A_BUDGET = ["mobilenetv2", "efficientnet-lite0"], ["mobilenetv4"]
_FEWEST_GOOD = 5
_GOOD_TO_JUDGE, _MADE_UP_TO_JUDGE = 72, 16 * len(KINDS)
_MOST_REAL = 64
_LARGEST_AREA = 640 * 640
# A trial costs (1 − AUROC + _BASE) × time ** _TIME_POWER. Some made-up defects are all but
# invisible, which hides a part of any gain. So time counts for less than with a classifier.
_BASE, _TIME_POWER = 0.1, 0.05
# The best of many is partly the luckiest, so each step away from the usual choice must gain this.
_DOUBT, _USUAL_PIXELS = 1.04, 160 * 160
_PATIENCE = 2  # larger sizes that gain nothing


def search(problem: Problem, settings: Settings, checkpoints: Checkpoints) -> Fitted:
    _check(problem, settings)
    speed, specs = find_speed(settings.device), list_inputs(problem, settings)
    names = _BACKBONES + (_FOR_A_BUDGET if settings.budget_ms or settings.weights else [])
    names = names if settings.arch == "auto" else [settings.arch]
    weights = load_weights(
        names[: 1 if settings.fast and not settings.weights else None], settings.weights
    )
    work = 0.25 if settings.fast else 1
    good = evenly(problem.training, round(_GOOD_TO_JUDGE * work)).at(specs[-1])
    real = _real_defects(problem, REAL, specs[-1])
    judge = Judge(
        good, real, round(_MADE_UP_TO_JUDGE * work), weights, speed, settings.seed, checkpoints
    )
    trials = _explore(judge, [*weights], specs, settings)
    winner = _best(trials, settings)
    check_budget(winner.candidate, winner.estimate, settings.budget_ms, speed)
    present(trials, winner, len(real or ()), settings, speed, checkpoints.run_folder)

    chosen = winner.candidate
    pixels = keras.Input(chosen.spec.shape, name="pixels")
    maps = build_maps(BACKBONES[chosen.network], weights[chosen.network], pixels, chosen.cuts)
    body = keras.Model(pixels, [*maps])
    return _fitted(body, chosen.architecture, chosen.bank_size, problem.at(chosen.spec), settings)


def refit(
    earlier: Run, past: Past, problem: Problem, settings: Settings, checkpoints: Checkpoints
) -> Fitted:
    """For `--from`: the same network learns what is good from all the pictures afresh."""
    _check(problem, settings)
    say(f"Keeping the network of {earlier.folder}: {earlier.about}")
    old = earlier.load_model()
    taps = sorted((each.name, each.input) for each in old.layers if PROJECTION in each.name)
    body, bank = keras.Model(old.input, [x for _, x in taps]), old.layers[-1].normality.bank
    return _fitted(body, earlier.architecture, len(bank), problem.at(earlier.input), settings)


def _explore(
    judge: Callable[[Candidate], Trial],
    networks: Sequence[str],
    specs: Sequence[InputSpec],
    settings: Settings,
) -> list[Trial]:
    """The size first, then the layers, the model of what is normal, and the backbone."""
    trials: dict[Candidate, Trial] = {}
    with Progress("Trying candidates", len(specs) + 3) as report:

        def best_after(candidates: Iterable[Candidate], step: int) -> Candidate:
            for each in candidates:
                if each not in trials and (each.cells <= MOST_CELLS or each.depth == DEEP):
                    trials[each] = judge(each)
                    report(step, f"{each.network}, {each.spec}")
            return _best([*trials.values()], settings).candidate

        for step, spec in enumerate(specs):
            best = best_after([last := Candidate(networks[0], DEEP, spec)], step)
            too_slow = trials[last].estimate.ms > (settings.budget_ms or float("inf"))
            if too_slow or step - specs.index(best.spec) >= _PATIENCE:
                break
        at, step = specs.index(best.spec), len(specs)
        near = specs[max(0, at - 1) : at + 1][::-1]
        best = best_after((replace(best, spec=s, depth=d) for s in near for d in DEPTHS), step)
        best = best_after([replace(best, bank_size=size) for size in BANK_SIZES], step + 1)
        best_after([replace(best, network=name) for name in networks], step + 2)
    return [*trials.values()]


def _best(trials: Sequence[Trial], settings: Settings) -> Trial:
    """Or the fastest, if none is within the budget."""
    power = _TIME_POWER if settings.seeks_speed else _TIME_POWER / 10
    allowed = [t for t in trials if t.estimate.ms <= (settings.budget_ms or float("inf"))]
    if not allowed:
        return min(trials, key=lambda trial: trial.estimate.ms)

    def cost(trial: Trial) -> float:
        each = trial.candidate
        is_small = each.spec.width * each.spec.height < _USUAL_PIXELS
        steps = sum([each.network != trials[0].candidate.network, each.depth != DEEP, is_small])
        return (1 - trial.auroc + _BASE) * trial.estimate.ms**power * _DOUBT**steps

    return min(allowed, key=cost)


def _fitted(
    body: keras.Model, architecture: str, bank_size: int, problem: Problem, settings: Settings
) -> Fitted:
    spec, task = problem.spec, problem.task
    real = _real_defects(problem, REAL, spec)
    model, sets, scores = finish(body, bank_size, problem, real, settings)
    held_out, *faulty = (Answers(x, s, task) for x, s in zip(sets, scores, strict=True))
    defects = dict(zip((MADE_UP, REAL), faulty, strict=False))
    if tested := _real_defects(problem, TESTED, spec):
        defects[TESTED] = Answers.of(model, tested, task)
    speed = find_speed(settings.device)
    estimate = estimate_for(model, spec, problem.training.originals(), speed)
    return Fitted(
        model=model,
        architecture=architecture,
        normalization="imagenet",
        problem=problem,
        recipe=None,
        history=[],
        estimate=estimate,
        device=speed.device,
        held_out=held_out,
        defects=defects,
    )


def _real_defects(problem: Problem, name: str, spec: InputSpec) -> Examples | None:
    assert isinstance(problem.task, DefectTraining)
    if not (split := problem.task.defects.get(name)):
        return None
    split = sample_of(split, _MOST_REAL, 0) if name == REAL else split
    return decode_split(split, spec, f"the defects at {spec}")


def _check(problem: Problem, settings: Settings) -> None:
    spec = problem.spec
    if spec.width * spec.height > _LARGEST_AREA or (settings.size and min(spec.shape[:2]) < 32):
        raise OptionError(
            "A defect detector takes from 32 pixels a side to as many as 640×640 has, not "
            f"{spec.width}×{spec.height}. For small defects in a large photo, use --crop."
        )
    parts = problem.training, problem.validation
    if (count := sum(len(set(each.groups)) for each in parts)) < _FEWEST_GOOD:
        raise DataError(
            f"A defect detector needs at least {_FEWEST_GOOD} different good images, and there "
            f"are {count}. Add more: 30 are a start, and 200 are plenty."
        )
