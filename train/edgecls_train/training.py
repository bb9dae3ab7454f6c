"""`train`, step by step."""

import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import edgecls
from edgecls.datasets.quality.findings import Findings
from edgecls.datasets.sorting import is_model_labelled
from edgecls.errors import EdgeclsError, OptionError, look_up
from edgecls.modelfile.manifest import GUESSING, AttachedNetwork, ModelWarning
from edgecls.preprocessing.normalizations import NORMALIZATIONS
from edgecls.system.terminal import say
from edgecls.tasks import TASKS
from edgecls_devices import all_profiles, find_speed
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backbones import BACKBONES
from edgecls_train.backend import keras, tf
from edgecls_train.data.input_spec import drawn_crop
from edgecls_train.data.problem import (
    Problem,
    check_settings,
    checked,
    make_problem,
    read_data,
)
from edgecls_train.defects import search as defects
from edgecls_train.fit.fitted import Quick
from edgecls_train.fit.from_scratch import fit_architecture
from edgecls_train.report.page import REPORT, write_report
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.run.earlier import after, including, kept_settings
from edgecls_train.run.folders import RECORD, claimed, newest_unfinished, unused_run_folder
from edgecls_train.run.job import Job, resumed_options
from edgecls_train.run.record import Run, open_run
from edgecls_train.search import PICTURES, search
from edgecls_train.search.refit import refit
from edgecls_train.settings import Settings
from edgecls_train.tasks import Answers
from edgecls_train.work import network_work

PathLike = str | os.PathLike[str]

_CHOICES = {**dict.fromkeys(("auto", *BACKBONES), PICTURES), **ARCHITECTURES}
# For pretrained networks, by task.
_SEARCHES = {"classification": search, "anomaly": defects.search}
_REFITS = {"classification": refit, "anomaly": defects.refit}
_ENOUGH_TO_JUDGE = 20
_MAY_BE_FILES = {"start_from", "test", "unlabelled", "weights", "normalize", "device"}


def train(
    data: PathLike | Sequence[PathLike] | None = None,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    **options: Any,
) -> Run:
    """Fit a model to one data set or several, and write its run. `options` are `Settings`'s.

    With `resume`, go on with the unfinished run in `out`, or else the newest, as it was started.
    """
    given = [data] if isinstance(data, str | os.PathLike) else list(data or ())
    places = [*map(_anywhere, given)]
    for name in options.keys() & _MAY_BE_FILES:
        options[name] = options[name] and _anywhere(options[name])
    folder = Path(out) if out else newest_unfinished(places or None) if resume else None
    facts = Checkpoints(folder).read_job() if folder and resume else {}
    if folder and resume and (folder / RECORD).exists():
        say(f"{folder} is finished already.")
        return _unless_useless(open_run(folder))
    if not (given := given or facts.get("data", [])):
        raise OptionError("No run here can be resumed. Give DATA." if resume else "Give DATA.")
    if folder and facts:
        settings = _settings(resumed_options(folder, facts, options))
    else:
        settings = _settings(_with_defaults(options, given))
    data_name = Path(given[0]).absolute().stem
    folder = folder or unused_run_folder(f"{data_name}-{settings.arch}")
    with claimed(folder, resume) as checkpoints:
        job = Job(checkpoints, facts)
        job.start(places or facts["data"], settings)
        run = _train(given, data_name, settings, job)
    return _unless_useless(run)


def _train(data: Sequence[PathLike], name: str, settings: Settings, job: Job) -> Run:
    architecture, checkpoints = _CHOICES[settings.arch], job.checkpoints
    fixed_task = architecture.task if settings.arch in ARCHITECTURES else settings.task
    dataset, task = read_data(data, fixed_task, settings)
    memory = find_speed(settings.device).memory
    if memory and not task.task.scores_classes:
        raise OptionError(
            f"{settings.device} is a microcontroller, for which edgecls makes only classifiers, "
            f"and this run trains {task.task.noun}. Choose another --device."
        )
    seen, findings = checked(dataset)
    job.check_pictures(seen)
    earlier = open_run(settings.start_from) if settings.start_from else None
    past = earlier.load_past() if earlier else None
    problem = make_problem(seen, task, architecture, settings, past)
    job.check_problem(problem)
    _describe(problem)

    keras.backend.clear_session()
    keras.utils.set_random_seed(settings.seed)
    tf.config.experimental.enable_op_determinism()
    if settings.arch in ARCHITECTURES:
        fitted = fit_architecture(earlier, problem, settings, checkpoints)
    elif earlier and past:
        fitted = _REFITS[task.task.name](earlier, past, problem, settings, checkpoints)
    else:
        fitted = _SEARCHES[task.task.name](problem, settings, checkpoints)

    model, problem = fitted.model, fitted.problem
    splits = {"validation": problem.validation, "test": problem.test}
    answers = {name: Answers.of(model, each, task) for name, each in splits.items() if each}
    own = fitted.held_out or Answers.of(model, problem.training.balanced_sample(5000, 0), task)
    few = fitted.held_out or len(problem.validation) < _ENOUGH_TO_JUDGE
    fault = (own if few else answers["validation"]).fault()
    review = task.review(fitted, answers, settings)
    metrics = dict[str, float]()
    for split, each in review.answers.items():
        metrics |= each.headline(split) | {f"{split}_count": len(each.examples)}
    recipe = asdict(fitted.recipe) | {"epochs": len(fitted.history)} if fitted.recipe else {}
    run = Run(
        folder=checkpoints.run_folder,
        task=review.task,
        architecture=fitted.architecture,
        parameters=model.count_params(),
        input=problem.spec,
        normalization=fitted.normalization,
        quick=_attached(fitted.quick, review.task.outputs) if fitted.quick else None,
        memory=memory,
        metrics=metrics | review.metrics,
        warnings=[*_faults(fault, findings), *review.warnings],
        noise=settings.sigma,
        light=problem.variation.light,
        fast=settings.fast,
        settings=asdict(settings),
        recipe=recipe or (earlier.recipe if earlier else {}),
        provenance=_provenance(name, settings.seed),
    )
    run.save_network(model, review.detector, problem, settings.seed, checkpoints.folder)
    if (quick := fitted.quick) and (part := run.quick_part):
        detector = review.quick_detector
        part.save_network(quick.model, detector, quick.problem, settings.seed, checkpoints.folder)
    learned = problem.training.digests()
    if earlier and past:
        run, learned = after(earlier, past, run, problem), including(past, learned)
    run.save_past(learned, fitted.held_out)
    write_report(run, fitted, review.answers, own, findings, review.shown)
    run.save(fitted.history)
    return run


def _attached(quick: Quick, outputs: Sequence[str]) -> AttachedNetwork:
    spec = quick.problem.spec
    work = asdict(network_work(quick.model, spec.height, spec.width))
    return AttachedNetwork(spec, list(outputs), quick.architecture, work)


def _faults(fault: str | None, findings: Findings) -> Iterator[ModelWarning]:
    if fault:
        yield ModelWarning(GUESSING, fault)
    if findings.leaks and "test" in findings.splits:
        yield ModelWarning(
            "leak",
            f"{sum(map(len, findings.leaks)):,} images have a copy in another split, which can "
            "inflate the test figure. `edgecls check` names them.",
        )


def _anywhere(name: PathLike) -> str:
    """A file's name as it holds in any directory, so that a run can be resumed from there."""
    text = os.fspath(name)
    is_name = text in NORMALIZATIONS or text in all_profiles()
    is_file = not is_name and any(map(os.path.exists, (text, text.rpartition(":")[0])))
    return os.path.abspath(text) if is_file else text  # noqa: PTH100


def _with_defaults(options: dict[str, Any], data: Sequence[PathLike]) -> dict[str, Any]:
    """Those of the run that it starts from, or else the crop that was drawn for the data."""
    if start := options.get("start_from"):
        options = kept_settings(open_run(start), options)
    if (start or "crop" not in options) and (drawn := drawn_crop(data, options.get("rotate"))):
        if not start:
            say("Using the crop that you drew in `edgecls label`. --crop 0,0,1,1 turns it off.")
            return options | {"crop": drawn}
        if drawn != options["crop"]:
            say("--from keeps that run's view. To use the crop that you drew, train without it.")
    return options


def _settings(options: dict[str, Any]) -> Settings:
    settings = Settings(**options)
    task = look_up(_CHOICES, settings.arch, "architecture").task
    for_search = settings.weights or settings.unlabelled or settings.prefer != "speed"
    if for_search and settings.arch in ARCHITECTURES:
        raise OptionError(
            f"--weights, --unlabelled and --prefer are for --arch auto, not for {settings.arch}."
        )
    if settings.arch in ARCHITECTURES:
        if settings.task not in (None, task):
            raise OptionError(
                f"--arch {settings.arch} makes {TASKS[task].noun}. Drop --arch or --task."
            )
        check_settings(task, settings)
    return settings


def _unless_useless(run: Run) -> Run:
    if run.fault and not run.fast:
        raise EdgeclsError(
            f"{run.fault} Look at {run.folder / REPORT}, check the labels, and add images or "
            "epochs."
        )
    return run


def _describe(problem: Problem) -> None:
    say(
        f"{len(problem.training):,} training, {len(problem.validation):,} validation and "
        f"{len(problem.test or ()):,} test images"
    )
    if by_model := sum(map(is_model_labelled, problem.training.originals())):
        say(
            "Model-labelled images, which are used for training but not for validation: "
            f"{by_model:,}. `edgecls label` can check them."
        )
    if description := problem.task.describe(problem.training):
        say(description)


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
