"""The search, step by step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from edgecls.errors import EdgeclsError, OptionError
from edgecls.system.terminal import say
from edgecls_devices import Speed, find_speed
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backbones import BACKBONES, load_weights
from edgecls_train.data.problem import Problem
from edgecls_train.fit.fitted import Fitted
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.run.choice import check_budget
from edgecls_train.search.bodies import Bodies
from edgecls_train.search.candidates import FROM_SCRATCH, Candidate, list_candidates
from edgecls_train.search.plans import Plan, choose
from edgecls_train.search.pool import make_pool
from edgecls_train.search.probes import probe
from edgecls_train.search.summary import present
from edgecls_train.search.trials import Trial, consensus
from edgecls_train.search.tuning.finishing import finish
from edgecls_train.search.tuning.lessons import make_lessons
from edgecls_train.search.tuning.tuner import Tuner
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers

# The pictures are first read as the from-scratch network would take them.
PICTURES = ARCHITECTURES[FROM_SCRATCH]

_SHORTEST_FIT = 300  # steps. Fewer gain nothing over the frozen features.
_PUPIL_SIDES = {True: 128, False: 160}  # at the most, by whether the search seeks speed
_SMALLER, _LARGER = 0.7, 1.4  # than a pupil's size, at which its weights still serve
_ALL_BUT_PERFECT = 0.99


def search(problem: Problem, settings: Settings, checkpoints: Checkpoints) -> Fitted:
    """Choose and fit a model: of any candidates for `auto`, or else the backbone that is named."""
    if settings.normalize not in (None, "imagenet"):
        raise OptionError(
            "Pretrained networks have their own normalisation. "
            "To use --normalize, train from scratch, as with --arch cnn."
        )
    speed = find_speed(settings.device)
    names = list(BACKBONES) if settings.arch == "auto" else [settings.arch]
    weights = load_weights(
        names[:1] if settings.fast and not settings.weights else names, settings.weights
    )
    bodies = Bodies(weights, for_microcontroller=bool(speed.memory))
    extractors = {name: bodies.build(name, (None, None, problem.spec.channels)) for name in weights}
    pool = make_pool(problem, settings.seed)
    two_stages = _allows_two_stages(problem, settings) and not speed.memory
    candidates = list_candidates(problem, extractors, settings, speed, two_stages)
    _check_limits(candidates, settings, speed)

    def best_of(trials: Sequence[Trial]) -> Plan:
        return choose(trials, settings.seeks_speed, two_stages, settings.budget_ms)

    trials = probe([each for each in candidates if each.cuts], extractors, pool, checkpoints)
    stand_in = next(iter(extractors.values()))
    lessons = cache(lambda: make_lessons(problem, pool, stand_in, settings, checkpoints))
    tuner = Tuner(problem, pool, bodies, lessons, settings, checkpoints)
    for candidate in candidates:
        if not candidate.cuts and candidate.fits and candidate.ms <= (settings.budget_ms or np.inf):
            trials += tuner.trials(candidate, [candidate])
    if not settings.fast:
        trials = _with_fine_tuning(trials, best_of, tuner)
    plan = best_of(trials)

    main, quick = finish(plan.main, tuner), None
    if plan.quick:
        first = finish(plan.quick, tuner)
        quick = plan.quick_stage(first.fit.model, first.problem, first.rehearsals)
    learned = main.fit if main.fit.recipe or not quick else first.fit
    if not learned.recipe:
        say("Only the last layer was trained, so options such as --learning-rate had no effect.")
    present(trials, plan, problem.scenery.lone, settings, speed, checkpoints.run_folder)
    judged = pool.decoded(pool.judged, main.problem.spec)
    return Fitted(
        main.fit.model,
        plan.main.candidate.architecture,
        "imagenet" if plan.main.candidate.cuts else "rescale",
        main.problem,
        learned.recipe,
        learned.history,
        plan.estimate(plan.ms),
        speed.device,
        # A large validation split shows the finished model's accuracy, and not a stand-in's.
        held_out=None if pool.large else Answers(judged, plan.scores, problem.task),
        consensus=Answers(judged, consensus(trials), problem.task),
        rehearsals=main.rehearsals,
        quick=quick,
    )


def _allows_two_stages(problem: Problem, settings: Settings) -> bool:
    """A fixed camera's held-out frames cannot show what will be easy on another day."""
    free = settings.arch == "auto" and settings.prefer == "speed" and not settings.size
    return free and not (settings.fast or problem.scenery.fixed_camera)


def _with_fine_tuning(
    trials: list[Trial], best_of: Callable[[Sequence[Trial]], Plan], tuner: Tuner
) -> list[Trial]:
    """Fine-tune the best plan's first network and, if that pays, what the best plan then needs."""
    plan = best_of(trials)
    if not plan.main.candidate.cuts and plan.main.accuracy > _ALL_BUT_PERFECT:
        return trials
    backbones = [trial for trial in trials if trial.candidate.cuts and trial.candidate.fits]
    if all(trial.candidate.ms > (tuner.settings.budget_ms or np.inf) for trial in backbones):
        return trials
    plan = best_of(backbones)
    first, main = plan.members[0].candidate, plan.main.candidate
    if first.network == main.network:  # so that the main network can use the new weights too
        first = replace(first, cuts=main.cuts)
    trials = [*trials, *_fine_tuned(first, backbones, tuner)]
    plan = best_of(trials)
    main = plan.main.candidate
    pays = any(member.tuned for member in plan.members) and plan.passed_on > 1 / 3
    if main.cuts and not tuner.has_tried(main) and (pays or tuner.settings.effort > 1):
        trials += _fine_tuned(main, backbones, tuner)
    return trials


def _fine_tuned(wanted: Candidate, probes: Sequence[Trial], tuner: Tuner) -> list[Trial]:
    """Trials of one set of new weights, in `wanted` and in the same network at nearby sizes."""
    settings = tuner.settings
    family = {
        trial.candidate: trial
        for trial in probes
        if (trial.candidate.network, trial.candidate.cuts) == (wanted.network, wanted.cuts)
        and not trial.candidate.coarse
    }
    side = min(wanted.spec.width, _PUPIL_SIDES[settings.seeks_speed])
    pupil = min(family, key=lambda each: (each.middle, abs(each.spec.width - side - 1)))
    if tuner.affordable_steps(pupil) * settings.effort < _SHORTEST_FIT:
        return []
    side = pupil.spec.width
    most = max(_LARGER * side, min(2 * side, _PUPIL_SIDES[True]))
    near = [c for c in family if _SMALLER * side <= c.spec.width <= most and not tuner.has_tried(c)]
    made = tuner.trials(pupil, near)
    return made if tuner.pool.large else [replace(t, frozen=family[t.candidate]) for t in made]


def _check_limits(candidates: list[Candidate], settings: Settings, speed: Speed) -> None:
    if not any(each.fits for each in candidates):
        smallest = min(candidates, key=lambda each: each.memory.flash_kb * each.memory.ram_kb)
        raise EdgeclsError(
            f"No network fits in {speed.device}'s {speed.memory}. The smallest is {smallest}, "
            f"which needs about {smallest.memory}. Drop --arch and --size, or try --arch tiny."
        )
    nearest = min((each for each in candidates if each.stands_alone), key=lambda each: each.ms)
    check_budget(nearest, nearest.estimate, settings.budget_ms, speed)
