"""Fitting a candidate's own weights, in folds to judge it and then on all the training split.

A backbone is fine-tuned once, on random parts of the pictures. Those show things at many scales, so
the same weights serve at several input sizes, each under a linear head of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from edgecls.arrays import Floats, Indices
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.terminal import say
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backend import keras
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.data.problem import Problem
from edgecls_train.fit.batches import classify
from edgecls_train.fit.inference import depths_of, logits_of
from edgecls_train.fit.loop import History, fit
from edgecls_train.fit.recipe import Recipe
from edgecls_train.rejection import Rehearsal
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.search.bodies import Bodies
from edgecls_train.search.candidates import Candidate
from edgecls_train.search.pool import Pool
from edgecls_train.search.probes import held_out_logits
from edgecls_train.search.trials import Trial
from edgecls_train.search.tuning.distillation import make_objective, make_student
from edgecls_train.search.tuning.lessons import Lessons
from edgecls_train.search.tuning.linear import head_pictures, with_fitted_head, with_head
from edgecls_train.settings import Settings

_RECIPE = Recipe(
    steps=900,
    batch_size=32,
    learning_rate=8e-3,
    relative_steps=True,
    label_smoothing=0.1,
    augmentation=Augmentation(flip=True, least_area=0.2),
    fewest_epochs=1,
    most_epochs=30,
)
# For digits and fixed cameras, where a part of the picture may not show its class.
_WHOLE_VIEWS = Augmentation(flip=True, zoom=0.1, shift=0.03)
_STORED_LARGER = 4 / 3  # than the network's input, so that a part of a picture is still sharp
_FOLD_LENGTH = 0.7  # of the final fit's passes, each over half the pictures
_EFFORT_IN_FITS = 2.5  # a whole run takes about as long as this many final fits
_STEPS_FOR_FULL_RATE = 300  # a shorter fit has no time to recover from large steps
STARTING_PICTURES = 2000
# Fine-tuning takes time in proportion to the values that a network's layers put out. The final fit
# gets this many, summed over its pictures.
_OUTPUTS_PER_FIT = 1.3e10


@dataclass(frozen=True)
class Fit:
    """A finished network, before its scores are calibrated. `heads` add up to its logits."""

    model: keras.Model
    heads: list[keras.Layer]
    recipe: Recipe | None
    history: History


class _Tuned(NamedTuple):
    weights: list[Floats]
    recipe: Recipe
    history: History


@dataclass
class Tuner:
    problem: Problem
    pool: Pool
    bodies: Bodies
    lessons: Callable[[], Lessons]
    settings: Settings
    checkpoints: Checkpoints
    _pupils: dict[Candidate, Candidate] = field(default_factory=dict)  # whose weights each takes
    _tuned: dict[str, _Tuned] = field(default_factory=dict)  # by the fit's title
    _from_scratch: dict[str, Fit] = field(default_factory=dict)

    def affordable_steps(self, pupil: Candidate) -> int:
        wanted = max(_RECIPE.steps, 2 * len(self.pool.training) // _RECIPE.batch_size)
        if self.settings.epochs:
            return wanted  # the user has set the length, whatever it costs
        return round(min(wanted, _OUTPUTS_PER_FIT / (pupil.work.outputs * _RECIPE.batch_size)))

    def trials(self, pupil: Candidate, relatives: Sequence[Candidate]) -> list[Trial]:
        """Fit `pupil` for each fold, and try its weights in each of its `relatives`."""
        pool, trials = self.pool, []
        if not pool.large:
            say(f"Cross-validating {pupil}. If it is chosen, it is then trained once more.")
        for candidate in relatives:
            self._pupils[candidate] = pupil
            examined = pool.examined(candidate.spec)
            judged = examined[: len(pool.judged)]
            logits = np.empty((len(judged), pool.classes), np.float32)
            for number, fold in enumerate(pool.folds):
                network = self._for_fold(candidate, number)
                if candidate.cuts:  # a ridge head is cheap to hold out, so it sees all the rest
                    depths = depths_of(network, examined)
                    logits[fold.held] = held_out_logits(depths, examined, pool)[fold.held]
                else:
                    logits[fold.held] = logits_of(network, judged[fold.held])
            trials.append(Trial(candidate, True, logits, judged.targets, judged.scenes))
        return trials

    def has_tried(self, candidate: Candidate) -> bool:
        return candidate in self._pupils

    def rehearsals(self, candidate: Candidate) -> list[Rehearsal]:
        pool, made = self.pool, []
        for number, fold in enumerate([] if pool.large else pool.folds):
            model = self._for_fold(candidate, number)
            model = (
                with_head(model, pool.classes, candidate.network)[0] if candidate.cuts else model
            )
            seen = pool.sample(fold.training, len(pool.judged), self.settings.seed)
            parts = (pool.decoded(each, candidate.spec) for each in (seen, pool.judged[fold.held]))
            made.append(Rehearsal(model, *parts))
        return made

    def finish(self, candidate: Candidate, tuned: bool, longer: bool = False) -> Fit:
        """Fit on the whole training split. With `longer`, go on for as long as `--effort` asks."""
        pool = self.pool
        if not candidate.cuts:
            return self._fit_from_scratch(candidate, None, longer)
        fitted = self._tune(self._pupils[candidate], None, longer) if tuned else None
        body = self._body(candidate, fitted)
        chosen = pool.sample(pool.training, head_pictures(pool.classes), self.settings.seed)
        examples = pool.decoded(chosen, candidate.spec)
        model, heads, _ = with_fitted_head(
            body, examples, self.problem, pool.seed, candidate.network
        )
        return Fit(model, heads, *(fitted[1:] if fitted else (None, [])))

    def _for_fold(self, candidate: Candidate, number: int) -> keras.Model:
        fold = None if self.pool.large else number  # its one fold is the final fit
        if candidate.cuts:
            return self._body(candidate, self._tune(self._pupils[candidate], fold))
        return self._fit_from_scratch(candidate, fold).model

    def _body(self, candidate: Candidate, tuned: _Tuned | None) -> keras.Model:
        body = self.bodies.build(candidate.network, candidate.spec.shape, candidate.cuts)
        if tuned:
            body.set_weights(tuned.weights)
        return body

    def _task(
        self, candidate: Candidate, fold: int | None, longer: bool
    ) -> tuple[str, Indices, Indices]:
        """A fit's title, and the positions that it is trained and validated on."""
        pool = self.pool
        if fold is not None:
            title = f"{candidate}, fold {fold + 1} of {len(pool.folds)}"
            return title, pool.folds[fold].training, pool.validation[:0]
        title = f"{candidate}, for longer" if longer else str(candidate)
        return title, pool.training, pool.judged if pool.large else pool.validation

    def _fit_from_scratch(
        self, candidate: Candidate, fold: int | None, longer: bool = False
    ) -> Fit:
        pool, settings, spec = self.pool, self.settings, candidate.spec
        title, training, validation = self._task(candidate, fold, longer)
        if title not in self._from_scratch:
            architecture = ARCHITECTURES[candidate.network]
            keras.utils.set_random_seed(settings.seed)
            model = architecture.model(candidate.network, spec, pool.classes)
            recipe = architecture.recipe.adjusted(settings, self.problem.mirror, pool.variation)
            recipe = recipe.longer(settings.effort) if longer else recipe
            history = fit(
                model,
                classify(pool.classes, recipe.label_smoothing),
                recipe,
                pool.decoded(training, spec),
                pool.decoded(validation, spec) if len(validation) else None,
                settings.seed,
                self.checkpoints.stage(title),
            )
            self._from_scratch[title] = Fit(model, model.layers[-1:], recipe, history)
        return self._from_scratch[title]

    def _tune(self, pupil: Candidate, fold: int | None, longer: bool = False) -> _Tuned:
        title, training, validation = self._task(pupil, fold, longer)
        if title in self._tuned:
            return self._tuned[title]
        pool, seed, lessons = self.pool, self.pool.seed, self.lessons()
        recipe = tuning_recipe(self.problem, self.settings, self.affordable_steps(pupil))
        most = max(head_pictures(pool.classes), recipe.steps * recipe.batch_size)
        pictures = min(most, len(pool.training)) + len(lessons.unlabelled)
        recipe = replace(recipe, epochs=recipe.epochs_for(pictures))
        if longer:
            times = (self.settings.effort - 1) * _EFFORT_IN_FITS
            recipe, most = recipe.longer(times), round(most * max(1, times))
            seed += 1  # for other views
        elif fold is not None and not self.settings.epochs:
            recipe = recipe.longer(_FOLD_LENGTH)
        training = pool.sample(training, most, seed)
        start = training[:STARTING_PICTURES]
        source = _stored_spec(pupil.spec, recipe.augmentation)
        stored, rows = lessons.examples(pool, training, validation, source)
        count = len(stored) - len(validation)
        body = self._body(pupil, self._tune(pupil, None) if longer else None)
        student = make_student(body, pool.classes, pool.decoded(start, pupil.spec), rows)
        objective = make_objective(pool.classes, rows, recipe.label_smoothing)
        splits, stage = (stored[:count], stored[count:] or None), self.checkpoints.stage(title)
        history = fit(student, objective, recipe, *splits, seed, stage)
        self._tuned[title] = _Tuned(body.get_weights(), recipe, history)
        return self._tuned[title]


def tuning_recipe(problem: Problem, settings: Settings, steps: int = _RECIPE.steps) -> Recipe:
    rate = _RECIPE.learning_rate * min(1, steps / _STEPS_FOR_FULL_RATE)
    recipe = replace(_RECIPE, steps=steps, learning_rate=rate)
    if problem.small or problem.scenery.fixed_camera:
        recipe = replace(recipe, augmentation=_WHOLE_VIEWS)
    return recipe.adjusted(settings, problem.mirror, problem.variation)


def _stored_spec(spec: InputSpec, augmentation: Augmentation) -> InputSpec:
    if augmentation.least_area == 1:
        return spec
    height, width = (round(side * _STORED_LARGER) for side in spec.shape[:2])
    return replace(spec, height=height, width=width)
