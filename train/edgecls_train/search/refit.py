"""`train --from` for a pretrained network: no search, and a new head on the earlier layers."""

from typing import NamedTuple

import numpy as np

from edgecls.datasets.dataset import same_class
from edgecls.datasets.sorting import is_model_labelled
from edgecls.errors import ModelError
from edgecls.system.terminal import say
from edgecls_devices import Speed, find_speed
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.data.problem import Problem
from edgecls_train.data.splits import Past
from edgecls_train.fit.confidence import calibrate
from edgecls_train.fit.fitted import Fitted
from edgecls_train.fit.inference import logits_of
from edgecls_train.fit.loop import fit
from edgecls_train.memory import check_memory
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.run.record import Run
from edgecls_train.search.candidates import costed
from edgecls_train.search.plans import Plan
from edgecls_train.search.trials import Trial
from edgecls_train.search.tuning.distillation import make_objective, make_student
from edgecls_train.search.tuning.linear import HEAD, head_pictures, with_fitted_head
from edgecls_train.search.tuning.tuner import STARTING_PICTURES, Fit, tuning_recipe
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers
from edgecls_train.work import preprocessing_work, typical_photos


class _Member(NamedTuple):
    fit: Fit
    problem: Problem
    trial: Trial
    judged: Examples


def refit(
    earlier: Run, past: Past, problem: Problem, settings: Settings, checkpoints: Checkpoints
) -> Fitted:
    say(f"Keeping the network of {earlier.folder}: {earlier.about}")
    speed, parts = find_speed(settings.device), [earlier, earlier.quick_part]
    main, *others = (
        _refitted(part, problem.at(part.input), settings, speed, checkpoints)
        for part in parts
        if part
    )
    plan, quick = Plan(main.trial), None
    for first in others:
        plan = Plan(main.trial, first.trial, getattr(earlier.task, "pass_on_below", 0.0))
        quick = plan.quick_stage(first.fit.model, first.problem)
    return Fitted(
        main.fit.model,
        earlier.architecture,
        earlier.normalization,
        main.problem,
        main.fit.recipe,
        main.fit.history,
        plan.estimate(plan.ms),
        speed.device,
        held_out=_with_earlier_answers(
            Answers(main.judged, plan.scores, problem.task), past, main.problem
        ),
        quick=quick,
    )


def _with_earlier_answers(fresh: Answers, past: Past, problem: Problem) -> Answers:
    """Where the layers have learned a scene, the earlier search's held-out answers stand in.

    Without them, little but validation would be left, whose small scenes are the easy ones.
    """
    examples, labels = fresh.examples, problem.labels
    is_seen = np.isin(examples.digests(), problem.validation[~problem.unseen].digests())
    fresh = fresh if is_seen.all() else fresh[~is_seen]
    rest = problem.training[~np.isin(problem.training.groups, examples.groups)]
    digests = rest.digests().tolist()
    rows = [
        row
        for row in np.unique(rest.groups, return_index=True)[1].tolist()
        if digests[row] in past.answers
        and same_class(past.answers[digests[row]][0], labels) in labels
    ]
    values = np.zeros((len(rows), len(labels)), np.float32)
    for scores, row in zip(values, rows, strict=True):
        guess, score = past.answers[digests[row]]
        scores[labels.index(same_class(guess, labels))] = score
    joined = fresh.examples.followed_by(rest[np.array(rows, np.intp)])
    return Answers(joined, np.vstack([fresh.values, values]), fresh.training)


def _refitted(
    run: Run, problem: Problem, settings: Settings, speed: Speed, checkpoints: Checkpoints
) -> _Member:
    old, classes, seed = run.load_model(), len(problem.labels), settings.seed
    if not (taps := [layer.input for layer in old.layers if layer.name.startswith(HEAD)]):
        raise ModelError(
            f"{run.folder} has no last layer that can be trained again. Train without --from."
        )
    check_memory(old, classes, speed, f"The network of {run.folder}")
    body, recipe, history = keras.Model(old.input, taps), None, []
    training, validation = (
        problem.training.balanced_sample(head_pictures(classes), seed),
        problem.validation,
    )
    if settings.epochs:
        recipe = tuning_recipe(problem, settings)
        no_lessons = np.zeros((len(training.store) + len(validation.store), 1), np.float32)
        student = make_student(body, classes, training[:STARTING_PICTURES], no_lessons)
        objective = make_objective(classes, no_lessons, recipe.label_smoothing)
        stage = checkpoints.stage(f"{run.architecture}, {run.input}")
        history = fit(student, objective, recipe, problem.training, validation, seed, stage)
    model, heads, left_out = with_fitted_head(body, training, problem, seed, old.name)

    # Layers that have learned from a scene would flatter any answer for it.
    learned = training.scenes if recipe else problem.learned_scenes if run.recipe else []
    is_fair = ~np.isin(training.scenes, learned)
    is_fair &= ~np.array([*map(is_model_labelled, training.originals())])
    is_fair &= np.isin(np.arange(len(training)), np.unique(training.groups, return_index=True)[1])
    judged = training[is_fair].followed_by(validation)
    logits = np.vstack([left_out[is_fair], logits_of(model, validation)])
    calibrate(logits, judged.targets, shift=len(set(judged.targets)) == classes).fold_into(*heads)
    photo = preprocessing_work(typical_photos(training.originals()), run.input)
    candidate = costed(run.architecture, (), run.input, body, photo, speed)
    trial = Trial(candidate, bool(run.recipe), logits, judged.targets, judged.scenes)
    return _Member(Fit(model, heads, recipe, history), problem, trial, judged)
