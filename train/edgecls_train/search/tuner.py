"""The costly second round: fitting a finalist's own weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from edgecls.arrays import Floats, Indices
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backbones import BACKBONES, Weights, build_features
from edgecls_train.backend import keras, layers
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.fit.batches import classify
from edgecls_train.fit.loop import History, fit, logits_of
from edgecls_train.fit.recipe import Recipe
from edgecls_train.rejection import Rehearsal
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.search.candidates import Candidate
from edgecls_train.search.distillation import Distilled, distil, features_of
from edgecls_train.search.heads import fit_head
from edgecls_train.search.pool import Pool
from edgecls_train.search.trials import Trial
from edgecls_train.settings import Settings

_RECIPE = Recipe(
    steps=500,
    batch_size=32,
    learning_rate=1.5e-2,
    relative_steps=True,
    label_smoothing=0.1,
    augmentation=Augmentation(flip=True, zoom=0.1, shift=0.03),
    fewest_epochs=1,
    most_epochs=25,
)
_MOST_HEAD_PICTURES = 6000
_FEWEST_VIEWS = 900
# Fine-tuning takes time in proportion to the values that a network's layers put out. This many,
# summed over the pictures of one fit, take about a minute on two cores.
_OUTPUTS_PER_FIT = 1.3e10


@dataclass(frozen=True)
class Fit:
    """A finished network, before its scores are calibrated. `heads` add up to its logits."""

    model: keras.Model
    heads: list[keras.Layer]
    recipe: Recipe | None
    history: History


@dataclass
class Tuner:
    pool: Pool
    weights: Mapping[str, Weights]
    lesson: Floats
    settings: Settings
    mirror: bool
    checkpoints: Checkpoints
    rehearsals: dict[Candidate, list[Rehearsal]] = field(default_factory=dict)
    _finished: dict[Candidate, Fit] = field(default_factory=dict)

    def affordable_steps(self, candidate: Candidate) -> int:
        wanted = max(_RECIPE.steps, 2 * len(self.pool.training) // _RECIPE.batch_size)
        if self.settings.epochs:
            return wanted  # the user has set the length, whatever it costs
        affordable = _OUTPUTS_PER_FIT / (candidate.work.outputs * _RECIPE.batch_size)
        return round(min(wanted, affordable))

    def trial(self, candidate: Candidate) -> Trial:
        """Fit once for each fold, and answer for the pictures that the fold held out."""
        pool = self.pool
        judged = pool.examined(candidate.spec)
        if pool.large:
            finished = self._finished[candidate] = self.finish(candidate, tuned=True)
            logits = logits_of(finished.model, judged)
            return Trial(candidate, True, logits, judged.targets, judged.scenes)
        logits = np.empty((len(judged), pool.classes), np.float32)
        for number, fold in enumerate(pool.folds, 1):
            title = f"{candidate}, fold {number}"
            if candidate.cuts:
                body = self._body(candidate)
                own = self._distil(body, candidate, fold.training, None, title)
                features = features_of(body, judged)
                # A ridge head is cheap to hold out scene by scene, so it sees all the rest.
                refitted = fit_head(features, judged.targets, pool.classes, judged.scenes).left_out
                logits[fold.held] = (refitted + features @ own.kernel + own.bias)[fold.held] / 2
                model, _ = _with_head(body, own.kernel, own.bias, candidate.network)
            else:
                model = self._from_scratch(candidate, fold.training, None, title).model
                logits[fold.held] = logits_of(model, judged[fold.held])
            seen = pool.sample(fold.training, len(judged), self.settings.seed)
            parts = (pool.decoded(each, candidate.spec) for each in (seen, pool.judged[fold.held]))
            self.rehearsals.setdefault(candidate, []).append(Rehearsal(model, *parts))
        return Trial(candidate, True, logits, judged.targets, judged.scenes)

    def finish(self, candidate: Candidate, tuned: bool) -> Fit:
        """Fit on the whole training split."""
        if tuned and candidate in self._finished:
            return self._finished[candidate]
        pool, title = self.pool, str(candidate)
        validation = pool.judged if pool.large else pool.validation
        if not candidate.cuts:
            return self._from_scratch(candidate, pool.training, validation, title)
        body = self._body(candidate)
        own = self._distil(body, candidate, pool.training, validation, title) if tuned else None
        chosen = pool.sample(pool.training, _MOST_HEAD_PICTURES, self.settings.seed)
        views = pool.decoded(chosen, candidate.spec).varied(
            pool.variation, pool.seed, _FEWEST_VIEWS
        )
        head = fit_head(features_of(body, views), views.targets, pool.classes, views.scenes)
        if own is None:
            return Fit(*_with_head(body, head.kernel, head.bias, candidate.network), None, [])
        # The mean of the two heads does better than either.
        kernel, bias = (head.kernel + own.kernel) / 2, (head.bias + own.bias) / 2
        model, heads = _with_head(body, kernel, bias, candidate.network)
        return Fit(model, heads, self._recipe(candidate), own.history)

    def _body(self, candidate: Candidate) -> keras.Model:
        pixels = keras.Input(candidate.spec.shape, name="pixels")
        backbone, weights = BACKBONES[candidate.network], self.weights[candidate.network]
        return keras.Model(pixels, build_features(backbone, weights, pixels, candidate.cuts))

    def _from_scratch(
        self, candidate: Candidate, training: Indices, validation: Indices | None, title: str
    ) -> Fit:
        architecture = ARCHITECTURES[candidate.network]
        model = architecture.model(candidate.network, candidate.spec, self.pool.classes)
        recipe = architecture.recipe.adjusted(self.settings, self.mirror, self.pool.variation)
        history = fit(
            model,
            classify(self.pool.classes, recipe.label_smoothing),
            recipe,
            self.pool.decoded(training, candidate.spec),
            None if validation is None else self.pool.decoded(validation, candidate.spec),
            self.settings.seed,
            self.checkpoints.stage(title),
        )
        return Fit(model, model.layers[-1:], recipe, history)

    def _recipe(self, candidate: Candidate) -> Recipe:
        steps = self.affordable_steps(candidate)
        # A short fit has no time to recover from large steps.
        rate = _RECIPE.learning_rate * min(1, steps / _RECIPE.steps)
        return replace(_RECIPE, steps=steps, learning_rate=rate).adjusted(
            self.settings, self.mirror, self.pool.variation
        )

    def _distil(
        self,
        body: keras.Model,
        candidate: Candidate,
        training: Indices,
        validation: Indices | None,
        title: str,
    ) -> Distilled:
        pool, seed, recipe = self.pool, self.settings.seed, self._recipe(candidate)
        most = max(_MOST_HEAD_PICTURES, recipe.steps * recipe.batch_size)
        # A fold makes as many passes as the final fit will.
        recipe = replace(recipe, epochs=recipe.epochs_for(min(most, len(pool.training))))
        training = pool.sample(training, most, seed)
        positions = training if validation is None else np.concatenate([training, validation])
        examples = pool.decoded(positions, candidate.spec)
        lessons = np.zeros((len(examples.store), self.lesson.shape[1]), np.float32)
        _, here, judged = np.intersect1d(positions, pool.judged, return_indices=True)
        lessons[examples.rows[here]] = self.lesson[judged]
        splits = examples[: len(training)], examples[len(training) :] or None
        stage = self.checkpoints.stage(title)
        return distil(body, pool.classes, lessons, recipe, *splits, seed, stage)


def _with_head(
    body: keras.Model, kernel: Floats, bias: Floats, name: str
) -> tuple[keras.Model, list[keras.Layer]]:
    """One dense layer for each cut, since joined features would have to share an int8 scale."""
    heads = [layers.Dense(len(bias), name=f"head_{n}") for n in range(len(body.outputs))]
    parts = [head(features) for head, features in zip(heads, body.outputs, strict=True)]
    ends = np.cumsum([features.shape[-1] for features in body.outputs])
    for head, rows in zip(heads, np.split(kernel, ends[:-1]), strict=True):
        head.set_weights([rows, bias / len(heads)])
    logits = reduce(lambda a, b: layers.Add()([a, b]), parts)
    return keras.Model(body.input, layers.Softmax(name="scores")(logits), name=name), heads
