"""The costly second round: fitting a finalist's own weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from edgecls.datasets.dataset import Indices
from edgecls.results import Floats
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.augmentation import Augmentation
from edgecls_train.backbones import BACKBONES, Weights, build_features
from edgecls_train.backend import keras, layers, tf
from edgecls_train.examples import Examples
from edgecls_train.fitting import History, Objective, classify, fit, logits_of, outputs_of
from edgecls_train.recipe import Recipe
from edgecls_train.search.candidates import Candidate
from edgecls_train.search.heads import fit_head, standardized
from edgecls_train.search.pool import Pool
from edgecls_train.search.trials import Trial
from edgecls_train.settings import Settings

_RECIPE = Recipe(
    steps=500,
    batch_size=32,
    learning_rate=1e-2,
    relative_steps=True,
    label_smoothing=0.1,
    augmentation=Augmentation(flip=True, zoom=0.1, shift=0.03),
    fewest_epochs=1,
    most_epochs=25,
)
_LESSON_WEIGHT = 8.0
_MOST_HEAD_PICTURES = 6000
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
    _finished: dict[Candidate, Fit] = field(default_factory=dict)

    def affordable_steps(self, candidate: Candidate) -> int:
        wanted = max(_RECIPE.steps, 2 * len(self.pool.training) // _RECIPE.batch_size)
        affordable = _OUTPUTS_PER_FIT / (candidate.work.outputs * _RECIPE.batch_size)
        return round(min(wanted, max(100, affordable)))

    def trial(self, candidate: Candidate) -> Trial:
        """Fit once for each fold, and answer for the pictures that the fold held out."""
        pool = self.pool
        judged = pool.decoded(pool.judged, candidate.spec)
        logits = np.empty((len(judged), pool.classes), np.float32)
        if pool.large:
            finished = self._finished[candidate] = self.finish(candidate, tuned=True)
            return Trial(candidate, True, logits_of(finished.model, judged), judged.targets)
        for number, fold in enumerate(pool.folds, 1):
            title = f"{candidate}, fold {number}"
            if candidate.cuts:
                # The head is cheap to hold out picture by picture, so it learns from all the rest.
                body, _, _ = self._tuned_body(candidate, fold.training, None, title)
                answers = fit_head(_features(body, judged), judged.targets, pool.classes).left_out
            else:
                answers = logits_of(
                    self._from_scratch(candidate, fold.training, None, title).model, judged
                )
            logits[fold.held] = answers[fold.held]
        return Trial(candidate, True, logits, judged.targets)

    def finish(self, candidate: Candidate, tuned: bool) -> Fit:
        """Fit on the whole training split."""
        if tuned and candidate in self._finished:
            return self._finished[candidate]
        pool, title = self.pool, str(candidate)
        validation = pool.judged if pool.large else pool.validation
        if not candidate.cuts:
            return self._from_scratch(candidate, pool.training, validation, title)
        body, recipe, history = self._body(candidate), None, History()
        if tuned:
            body, recipe, history = self._tuned_body(candidate, pool.training, validation, title)
        chosen = pool.sample(pool.training, _MOST_HEAD_PICTURES, self.settings.seed)
        examples = pool.decoded(chosen, candidate.spec)
        head = fit_head(_features(body, examples), examples.targets, pool.classes)
        model, heads = _with_head(body, head.kernel, head.bias, candidate.network)
        return Fit(model, heads, recipe, history)

    def _body(self, candidate: Candidate) -> keras.Model:
        pixels = keras.Input(candidate.spec.shape, name="pixels")
        backbone, weights = BACKBONES[candidate.network], self.weights[candidate.network]
        return keras.Model(pixels, build_features(backbone, weights, pixels, candidate.cuts))

    def _from_scratch(
        self, candidate: Candidate, training: Indices, validation: Indices | None, title: str
    ) -> Fit:
        architecture = ARCHITECTURES[candidate.network]
        model = architecture.model(candidate.network, candidate.spec, self.pool.classes)
        recipe = architecture.recipe.adjusted(self.settings, self.mirror)
        history = fit(
            model,
            classify(self.pool.classes, recipe.label_smoothing),
            recipe,
            self.pool.decoded(training, candidate.spec),
            None if validation is None else self.pool.decoded(validation, candidate.spec),
            self.settings.seed,
            title,
        )
        return Fit(model, model.layers[-1:], recipe, history)

    def _tuned_body(
        self, candidate: Candidate, training: Indices, validation: Indices | None, title: str
    ) -> tuple[keras.Model, Recipe, History]:
        """Fine-tune towards the labels and the lesson, through a head that is then dropped."""
        pool, seed = self.pool, self.settings.seed
        steps = self.affordable_steps(candidate)
        # A short fit has no time to recover from large steps.
        rate = _RECIPE.learning_rate * min(1, steps / _RECIPE.steps)
        recipe = replace(_RECIPE, steps=steps, learning_rate=rate)
        recipe = recipe.adjusted(self.settings, self.mirror)
        # A fold makes as many passes as the final fit will.
        most = max(_MOST_HEAD_PICTURES, steps * recipe.batch_size)
        recipe = replace(recipe, epochs=recipe.epochs_for(min(most, len(pool.training))))
        training = pool.sample(training, most, seed)
        positions = np.concatenate([training, *([] if validation is None else [validation])])
        examples = pool.decoded(positions, candidate.spec)

        lessons = np.zeros((len(pool.targets), self.lesson.shape[1]), np.float32)
        lessons[pool.judged] = self.lesson
        lessons = lessons[positions]
        body = self._body(candidate)
        student = _student(body, examples[: len(training)][:2000], lessons, pool.classes)
        objective = _distillation(pool.classes, lessons, recipe.label_smoothing)
        held = None if validation is None else examples[len(training) :]
        history = fit(student, objective, recipe, examples[: len(training)], held, seed, title)
        return body, recipe, history


def _features(body: keras.Model, examples: Examples) -> Floats:
    return np.hstack(keras.tree.flatten(outputs_of(body, examples)))


def _student(body: keras.Model, examples: Examples, lessons: Floats, classes: int) -> keras.Model:
    """`body` with a head for logits and lesson. It starts fitted, so as not to upset the body."""
    features, mean, scale = standardized(_features(body, examples))
    head = fit_head(features, examples.targets, classes)
    gram = features.T @ features + 0.1 * len(features) * np.eye(features.shape[1], dtype=np.float32)
    to_lesson = np.linalg.solve(gram, features.T @ lessons[examples.rows])
    kernel = np.hstack([4 * head.kernel, to_lesson])
    dense = layers.Dense(kernel.shape[1])
    scaled = layers.Normalization(mean=mean, variance=scale**2)(layers.Concatenate()(body.outputs))
    student = keras.Model(body.input, dense(scaled))
    dense.set_weights([kernel, np.r_[4 * head.bias, np.zeros(lessons.shape[1])]])
    return student


def _distillation(classes: int, lessons: Floats, label_smoothing: float) -> Objective:
    """A picture that has no lesson, only zeros, is learned by its label alone."""
    table = tf.constant(lessons)

    def target(_: tf.Tensor, targets: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.one_hot(targets, classes), tf.gather(table, rows)], axis=1)

    def loss(wanted: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
        by_label = keras.losses.categorical_crossentropy(
            wanted[:, :classes], output[:, :classes], True, label_smoothing
        )
        lesson = wanted[:, classes:]
        taught = tf.sign(tf.reduce_max(tf.abs(lesson), axis=1))
        by_lesson = tf.reduce_mean((lesson - output[:, classes:]) ** 2, axis=1)
        return by_label + _LESSON_WEIGHT * taught * by_lesson

    def accuracy(wanted: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
        return keras.metrics.categorical_accuracy(wanted[:, :classes], output[:, :classes])

    return Objective(target, loss, accuracy)


def _with_head(
    body: keras.Model, kernel: Floats, bias: Floats, name: str
) -> tuple[keras.Model, list[keras.Layer]]:
    """One dense layer for each cut, since joined features would have to share an int8 scale."""
    heads = [layers.Dense(len(bias), name=f"head_{n}") for n in range(len(body.outputs))]
    parts = [head(features) for head, features in zip(heads, body.outputs, strict=True)]
    ends = np.cumsum([features.shape[-1] for features in body.outputs])
    for head, rows in zip(heads, np.split(kernel, ends[:-1]), strict=True):
        head.set_weights([rows, bias / len(heads)])
    logits = layers.Add(name="logits")(parts) if len(parts) > 1 else parts[0]
    return keras.Model(body.input, layers.Softmax(name="scores")(logits), name=name), heads
