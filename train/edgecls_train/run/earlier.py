"""What `train --from` takes over from an earlier run: its settings, and what it has seen."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from edgecls.errors import OptionError
from edgecls.modelfile.manifest import ModelWarning
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.data.examples import Digests
from edgecls_train.data.problem import Problem
from edgecls_train.data.splits import Past
from edgecls_train.run.record import Run
from edgecls_train.settings import Settings
from edgecls_train.tasks import training_for
from edgecls_train.tasks.training import COMPARED

_OF_THE_NETWORK = (
    *("task", "arch", "size", "channels", "crop", "rotate", "normalize", "code_size"),
    *("prefer", "budget_ms", "unlabelled"),
)
_OF_ONE_RUN = ("test", "unlabelled", "fast", "epochs", "effort", "prefer", "budget_ms", "weights")


def kept_settings(run: Run, given: Mapping[str, Any]) -> dict[str, Any]:
    """The run's own, under those that are `given`."""
    is_pretrained = run.architecture not in ARCHITECTURES
    keeps_effort = is_pretrained and training_for(run.task).effort_sets_the_sample
    for name in [*_OF_THE_NETWORK, *(["effort"] if is_pretrained and not keeps_effort else [])]:
        if name in given:
            raise OptionError(
                f"--from keeps the network and the input of {run.folder}, so "
                f"--{name.replace('_', '-')} does not apply. Drop one of the two."
            )
    names = {each.name for each in fields(Settings)} - {*_OF_ONE_RUN, *_OF_THE_NETWORK}
    if keeps_effort:
        names.add("effort")
    spec = run.input
    return {name: value for name, value in run.settings.items() if name in names} | {
        "task": run.task.name if is_pretrained else None,
        "arch": "auto" if is_pretrained else run.architecture,
        "size": None if is_pretrained else (spec.width, spec.height),
        "channels": spec.channels,
        "crop": spec.crop,
        "rotate": spec.rotate,
        **given,
    }


def after(earlier: Run, past: Past, run: Run, problem: Problem) -> Run:
    """`run`, with how it compares, and a warning if it lacks what `earlier` learned from."""
    examples = problem.validation.followed_by(problem.test) if problem.test else problem.validation
    examples, figures = examples[~past.of(examples)[0]], {}
    if len(examples):
        figures = problem.task.compare(earlier, run, examples)
    warnings = list(run.warnings)
    if past.learned is not None and np.isin(past.learned, problem.training.digests()).mean() < 0.5:
        message = (
            "Most of the images that the earlier run learned from are not in this data, so the "
            "model may have forgotten them. To keep them, give train the earlier folders too."
        )
        warnings.append(ModelWarning("forgetting", message))
    metrics = run.metrics | {f"{COMPARED}_{name}": value for name, value in figures.items()}
    return replace(run, metrics=metrics, warnings=warnings)


def including(past: Past, learned: Digests) -> Digests:
    return learned if past.learned is None else np.concatenate([past.learned, learned])
