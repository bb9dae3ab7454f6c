"""Fitting one of `ARCHITECTURES`, from random weights or from those of an earlier run."""

from pathlib import Path

from edgecls.errors import EdgeclsError
from edgecls.system.terminal import say
from edgecls_devices import Estimate, find_speed
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.architectures.calls import unroll
from edgecls_train.backend import keras
from edgecls_train.data.problem import Problem
from edgecls_train.fit.fitted import Fitted
from edgecls_train.fit.loop import fit
from edgecls_train.memory import check_memory
from edgecls_train.normalization.affine import as_affine
from edgecls_train.normalization.layer import find_normalization, normalization_layer
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.run.record import Run
from edgecls_train.settings import Settings
from edgecls_train.work import estimate_for

_LENGTH_AFTER_A_RUN = 0.2


def fit_architecture(
    earlier: Run | None, problem: Problem, settings: Settings, checkpoints: Checkpoints
) -> Fitted:
    architecture, task = ARCHITECTURES[settings.arch], problem.task
    recipe = architecture.recipe.adjusted(settings, problem.mirror, problem.variation)
    recipe = recipe.longer(settings.effort)
    if earlier:
        model, normalize = task.taken_over(earlier), earlier.normalization
        recipe = recipe if settings.epochs else recipe.longer(_LENGTH_AFTER_A_RUN)
    else:
        normalize = settings.normalize or architecture.normalize
        samples = problem.training.balanced_sample(8, settings.seed).pixels()
        normalization = normalization_layer(find_normalization(normalize), samples, normalize)
        model = architecture.model(settings.arch, problem.spec, task.width(settings), normalization)
    estimate, device = _estimate(model, problem, settings)

    objective, stage = task.objective(recipe, settings), checkpoints.stage("Training")
    history = fit(
        model, objective, recipe, problem.training, problem.validation, settings.seed, stage
    )
    task.finish(model, problem.validation)
    return Fitted(
        model, settings.arch, Path(normalize).name, problem, recipe, history, estimate, device
    )


def _estimate(model: keras.Model, problem: Problem, settings: Settings) -> tuple[Estimate, str]:
    speed, spec = find_speed(settings.device), problem.spec
    if speed.memory:
        name = settings.normalize or settings.arch
        as_affine(unroll(model)[0].layer, spec.shape, Path(name).name)
        check_memory(model, len(problem.labels), speed, f"{settings.arch} at {spec}")
    estimate = estimate_for(model, spec, problem.validation.originals(), speed)
    say(f"Photo to label on {speed.device}, in int8: {estimate}, from {speed.method}.")
    if settings.budget_ms is not None and estimate.ms > settings.budget_ms:
        raise EdgeclsError(
            f"{settings.arch} at {spec} takes {estimate}, over --budget-ms {settings.budget_ms:g}. "
            "Use a smaller --size, or --arch auto."
        )
    return estimate, speed.device
