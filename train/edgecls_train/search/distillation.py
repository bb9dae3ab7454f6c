"""Fine-tuning a backbone towards the labels and towards the larger candidates' features."""

from dataclasses import dataclass

import numpy as np

from edgecls.arrays import Floats
from edgecls_train.backend import keras, layers, tf
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import Objective
from edgecls_train.fit.loop import History, fit, outputs_of
from edgecls_train.fit.recipe import Recipe
from edgecls_train.run.checkpoints import Stage
from edgecls_train.search.heads import fit_head, standardized

_LESSON_WEIGHT = 10.0
_LOGITS_PER_RIDGE_OUTPUT = 4.0
_STARTING_PICTURES = 2000


@dataclass(frozen=True)
class Distilled:
    """The head that fine-tuning left, on the scale of a ridge head, and the fit's history."""

    kernel: Floats
    bias: Floats
    history: History


def features_of(body: keras.Model, examples: Examples) -> Floats:
    return np.hstack(keras.tree.flatten(outputs_of(body, examples)))


def distil(
    body: keras.Model,
    classes: int,
    lessons: Floats,
    recipe: Recipe,
    training: Examples,
    validation: Examples | None,
    seed: int,
    stage: Stage,
) -> Distilled:
    """Change `body`'s weights. `lessons` has a row for each row of the examples' one store."""
    # The head starts fitted, since a random one would upset the body before it learned anything.
    start = training[:_STARTING_PICTURES]
    features, mean, scale = standardized(features_of(body, start))
    head = fit_head(features, start.targets, classes)
    gram = features.T @ features + 0.1 * len(features) * np.eye(features.shape[1], dtype=np.float32)
    to_lesson = np.linalg.solve(gram, features.T @ lessons[start.rows])
    dense = layers.Dense(classes + lessons.shape[1])
    scaled = layers.Normalization(mean=mean, variance=scale**2)(layers.Concatenate()(body.outputs))
    student = keras.Model(body.input, dense(scaled))
    dense.kernel.assign(np.hstack([_LOGITS_PER_RIDGE_OUTPUT * head.kernel, to_lesson]))

    objective = _objective(classes, lessons, recipe.label_smoothing)
    history = fit(student, objective, recipe, training, validation, seed, stage)
    kernel, bias = (each[..., :classes] / _LOGITS_PER_RIDGE_OUTPUT for each in dense.get_weights())
    kernel = kernel / scale[:, None]
    return Distilled(kernel, bias - mean @ kernel, history)


def _objective(classes: int, lessons: Floats, label_smoothing: float) -> Objective:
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
