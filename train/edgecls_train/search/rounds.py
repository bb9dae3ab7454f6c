"""The search, step by step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from edgecls.errors import EdgeclsError, OptionError
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.terminal import say
from edgecls_devices import Speed, find_speed
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backbones import BACKBONES, Weights, build_features, load_weights
from edgecls_train.backend import keras
from edgecls_train.data.input_spec import view_size
from edgecls_train.data.problem import Fitted, Problem
from edgecls_train.fit.confidence import calibrate
from edgecls_train.fit.loop import logits_of
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.search.candidates import FROM_SCRATCH, Candidate, cut_choices
from edgecls_train.search.pool import Pool, make_pool
from edgecls_train.search.probes import probe
from edgecls_train.search.summary import present
from edgecls_train.search.trials import (
    SAME_SPEED,
    Trial,
    consensus,
    evidence_is_thin,
    fastest_accurate_enough,
    least_ms,
    most_accurate,
    to_finish,
)
from edgecls_train.search.tuner import Tuner
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers
from edgecls_train.work import network_work, preprocessing_work, typical_photos

# The pictures are first read as the from-scratch network would take them.
PICTURES = ARCHITECTURES[FROM_SCRATCH]

_MOST_CHALLENGERS = 3
_WITHIN_REACH = 0.035  # the shortfall that fine-tuning might bring within tolerance
_SHORTEST_FIT = 300  # steps. Fewer gain nothing over the frozen features.
_LONG_FIT = 1500
_LEAST_LARGEST = 128
_FAST_SIZES = (64, 128)


def search(problem: Problem, settings: Settings, checkpoints: Checkpoints) -> Fitted:
    """Choose and fit a network: any candidate for `auto`, or else the backbone that is named."""
    if settings.normalize not in (None, "imagenet"):
        raise OptionError(
            "Pretrained networks bring their own normalisation. "
            "To use --normalize, train from scratch, as with --arch cnn."
        )
    speed = find_speed(settings.device)
    names = list(BACKBONES) if settings.arch == "auto" else [settings.arch]
    weights = load_weights(
        names[:1] if settings.fast and not settings.weights else names, settings.weights
    )
    extractors = {name: _extractor(name, weights[name], problem.spec) for name in weights}
    pool = make_pool(problem, settings.seed)
    candidates = _candidates(problem, pool, extractors, settings, speed)
    allowed = _within_budget(candidates, settings, speed)

    trials, lesson = probe(
        [each for each in candidates if each.cuts], extractors, pool, checkpoints
    )
    tuner = Tuner(pool, weights, lesson, settings, problem.mirror, checkpoints)
    trials += [tuner.trial(each) for each in allowed if not each.cuts]
    winner = to_finish(_run_finals(trials, allowed, tuner, settings), trials)

    fit = tuner.finish(winner.candidate, winner.tuned)
    problem = problem.at(winner.candidate.spec)
    logits, targets = logits_of(fit.model, problem.validation), problem.validation.targets
    if not pool.large:  # too few to calibrate on alone
        logits, targets = np.vstack([logits, winner.logits]), np.r_[targets, winner.targets]
    calibrate(logits, targets).fold_into(*fit.heads)
    if not winner.tuned:
        say("The backbone stays frozen under a linear head, so fitting flags had no part in it.")
    present(trials, winner, problem.scenery.lone, settings, speed, checkpoints.run_folder)
    judged = pool.decoded(pool.judged, problem.spec)
    return Fitted(
        fit.model,
        winner.candidate.architecture,
        "imagenet" if winner.candidate.cuts else "rescale",
        problem,
        fit.recipe,
        fit.history,
        winner.candidate.estimate,
        speed.device,
        held_out=Answers(judged, winner.scores, problem.task),
        consensus=Answers(judged, consensus(trials), problem.task),
        rehearsals=tuner.rehearsals.get(winner.candidate, []) if winner.tuned else [],
    )


def _run_finals(
    trials: list[Trial], allowed: Sequence[Candidate], tuner: Tuner, settings: Settings
) -> Trial:
    """Fine-tune the few candidates whose trials could change the choice, adding to `trials`."""
    for_speed = settings.prefer == "speed" and settings.budget_ms is None

    def choose() -> Trial:
        eligible = [trial for trial in trials if trial.candidate in allowed]
        return fastest_accurate_enough(eligible) if for_speed else most_accurate(eligible)

    def tune_best_of(options: Sequence[Trial], steps: int = _SHORTEST_FIT) -> Trial | None:
        untuned = set(allowed) - {trial.candidate for trial in trials if trial.tuned}
        left = [
            t
            for t in options
            if t.candidate in untuned and tuner.affordable_steps(t.candidate) >= steps
        ]
        if settings.fast or not left:
            return None
        trials.append(tuner.trial(min(left, key=lambda trial: trial.loss).candidate))
        return trials[-1]

    if tuner.pool.large:  # the probes saw a fraction of the pictures, so they undersell backbones
        tune_best_of(trials, _LONG_FIT)
    if for_speed and not evidence_is_thin(trials[0].targets):
        for _ in range(_MOST_CHALLENGERS):
            best, limit = most_accurate(trials), least_ms(trials) / SAME_SPEED
            faster = [trial for trial in trials if trial.candidate.ms < limit]
            challenger = tune_best_of([t for t in faster if t.shortfall(best)[0] < _WITHIN_REACH])
            if challenger is None or not challenger.keeps_up_with(best):
                break
    tune_best_of([choose()])
    return choose()


def _extractor(name: str, weights: Weights, spec: InputSpec) -> keras.Model:
    """The backbone's features at all its cuts, for pictures of any size."""
    backbone, pixels = BACKBONES[name], keras.Input((None, None, spec.channels))
    return keras.Model(pixels, build_features(backbone, weights, pixels, backbone.cuts))


def _candidates(
    problem: Problem,
    pool: Pool,
    extractors: Mapping[str, keras.Model],
    settings: Settings,
    speed: Speed,
) -> list[Candidate]:
    auto = settings.arch == "auto"
    networks, largest = [], np.inf
    if problem.scenery.fixed_camera:  # its ties go to the largest, which would enlarge a small crop
        largest = max(_LEAST_LARGEST, *view_size(pool.sources[0], problem.spec))
    for name, extractor in extractors.items():
        cuts, sizes = BACKBONES[name].cuts, BACKBONES[name].sizes
        sizes = (_FAST_SIZES if settings.fast else sizes) if auto else sizes[-1:]
        sizes = [size for size in sizes if size <= largest] or sizes[:1]
        specs = [replace(problem.spec, height=size, width=size) for size in sizes]
        specs = [problem.spec] if settings.size else specs
        features = dict(zip(cuts, extractor.outputs, strict=True))
        for chosen in cut_choices(cuts) if auto else [(cuts[-1],)]:
            model = keras.Model(extractor.input, [features[cut] for cut in chosen])
            networks += [(name, chosen, spec, model) for spec in specs]
    if auto and problem.small and not settings.fast:
        model = PICTURES.model(FROM_SCRATCH, problem.spec, pool.classes)
        networks.append((FROM_SCRATCH, (), problem.spec, model))

    photos = typical_photos(pool.sources)
    photo = {spec: preprocessing_work(photos, spec) for spec in {n[2] for n in networks}}
    candidates = []
    for name, chosen, spec, model in networks:
        work = network_work(model, spec.height, spec.width)
        candidates.append(Candidate(name, chosen, spec, work, speed.estimate(work, photo[spec])))
    return candidates


def _within_budget(
    candidates: list[Candidate], settings: Settings, speed: Speed
) -> list[Candidate]:
    if allowed := [each for each in candidates if each.ms <= (settings.budget_ms or np.inf)]:
        return allowed
    nearest = min(candidates, key=lambda each: each.ms)
    raise EdgeclsError(
        f"Nothing meets --budget-ms {settings.budget_ms:g} on {speed.device}. The nearest is "
        f"{nearest}, at {nearest.estimate}. Raise the budget, or use smaller photos."
    )
