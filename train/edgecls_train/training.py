"""`train`, step by step."""

import os
import uuid
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

import edgecls
from edgecls.datasets.dataset import listed
from edgecls.errors import EdgeclsError, OptionError, look_up
from edgecls.metrics import ClassifierScores
from edgecls_devices import find_speed
from edgecls_train import plots
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backbones import BACKBONES
from edgecls_train.backend import keras, tf
from edgecls_train.confidence import calibrate
from edgecls_train.console import say, summarize
from edgecls_train.fitting import classify, fit, logits_of, outputs_of, reconstruct
from edgecls_train.normalization import find_normalization, normalization_layer
from edgecls_train.problem import Fitted, Problem, read_problem
from edgecls_train.run import Run, new_run_folder
from edgecls_train.scoring import headline, score
from edgecls_train.search import PICTURES, search
from edgecls_train.settings import Settings
from edgecls_train.work import network_work, preprocessing_work


def train(
    data: str | os.PathLike[str], *, out: str | os.PathLike[str] | None = None, **options: Any
) -> Run:
    """Fit a model to `data` and write its run folder. `options` are the fields of `Settings`."""
    settings = Settings(**options)
    choices = {**dict.fromkeys(("auto", *BACKBONES), PICTURES), **ARCHITECTURES}
    architecture = look_up(choices, settings.arch, "architecture")
    solve = _from_scratch if settings.arch in ARCHITECTURES else search
    data_name = Path(data).absolute().stem

    with new_run_folder(out, f"{data_name}-{settings.arch}") as folder:
        problem = read_problem(data, architecture, settings)
        _describe(problem)
        keras.backend.clear_session()
        keras.utils.set_random_seed(settings.seed)
        tf.config.experimental.enable_op_determinism()
        fitted = solve(problem, settings, folder)

        if fitted.history:
            plots.plot_curves(fitted.history, folder / "curves.png")
        run = Run(
            folder,
            architecture.task,
            fitted.architecture,
            fitted.model.count_params(),
            problem.labels,
            fitted.problem.spec,
            fitted.normalization,
            _assess(fitted.model, fitted.problem, folder),
            asdict(settings),
            asdict(fitted.recipe) | {"epochs": len(fitted.history)} if fitted.recipe else {},
            _provenance(data_name, settings.seed),
        )
        run.save(fitted.model, fitted.history, fitted.problem.training, fitted.problem.validation)
    return run


def _from_scratch(problem: Problem, settings: Settings, _folder: Path) -> Fitted:
    if settings.weights or settings.prefer != "speed":
        raise OptionError(f"--weights and --prefer are for --arch auto, not for {settings.arch}.")
    architecture, classes = ARCHITECTURES[settings.arch], len(problem.labels)
    normalize = settings.normalize or architecture.normalize
    samples = problem.training.balanced_sample(8, settings.seed).pixels()
    normalization = normalization_layer(find_normalization(normalize), samples, normalize)
    model = architecture.model(settings.arch, problem.spec, classes, normalization)
    summarize(model)
    _estimate(model, problem, settings)

    recipe = architecture.recipe.adjusted(settings, problem.mirror)
    objective = classify(classes, recipe.label_smoothing) if classes else reconstruct()
    history = fit(model, objective, recipe, problem.training, problem.validation, settings.seed)
    if classes:
        logits = logits_of(model, problem.validation)
        calibrate(logits, problem.validation.targets, shift=False).fold_into(model.layers[-1])
    return Fitted(model, settings.arch, Path(normalize).name, problem, recipe, history)


def _estimate(model: keras.Model, problem: Problem, settings: Settings) -> None:
    speed, spec = find_speed(settings.device), problem.spec
    photo = preprocessing_work(problem.validation.originals(), spec)
    estimate = speed.estimate(network_work(model, spec.height, spec.width), photo)
    say(f"Photo to label on {speed.device}, in int8: {estimate}, from {speed.method}.")
    if settings.budget_ms is not None and estimate.ms > settings.budget_ms:
        raise EdgeclsError(
            f"{settings.arch} at {spec} takes {estimate}, over --budget-ms {settings.budget_ms:g}. "
            "Use a smaller --size, or --arch auto."
        )


def _describe(problem: Problem) -> None:
    say(
        f"{len(problem.training):,} training, {len(problem.validation):,} validation and "
        f"{len(problem.test or ()):,} test pictures"
    )
    if problem.labels:
        counts = zip(problem.labels, np.bincount(problem.training.targets), strict=True)
        say(f"{len(problem.labels)} classes: {listed([f'{name} ({n:,})' for name, n in counts])}")


def _assess(model: keras.Model, problem: Problem, folder: Path) -> dict[str, float]:
    """Score the finished model, and draw its answers on the test split, or else on validation."""
    metrics: dict[str, float] = {}
    for split, examples in {"validation": problem.validation, "test": problem.test}.items():
        if examples is None:
            continue
        outputs = outputs_of(model, examples)
        scores = score(outputs, examples, problem.labels)
        metrics |= headline(scores, split)
        if split == "validation" and problem.test:
            continue
        if isinstance(scores, ClassifierScores):
            plots.plot_confusion(scores, split, folder / "confusion.png")
        else:
            path = folder / "reconstructions.png"
            plots.plot_reconstructions(examples[:10].pixels(), outputs[:10], path)
    return metrics


def _provenance(data_name: str, seed: int) -> dict[str, Any]:
    """This goes into every exported file, so it holds no path."""
    return {
        "run": uuid.uuid4().hex,
        "trained": datetime.now(UTC).isoformat(timespec="seconds"),
        "data": data_name,
        "seed": seed,
        "edgecls": edgecls.__version__,
        "keras": keras.__version__,
        "tensorflow": tf.__version__,
    }
