"""Fine-tuning a backbone towards the labels, and towards each picture's lesson."""

import numpy as np

from edgecls.arrays import Floats
from edgecls_train.backend import keras, layers, tf
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import Objective
from edgecls_train.fit.inference import depths_of
from edgecls_train.search.heads import fit_head, standardized

_LESSON_WEIGHT = 3.0
_LOGITS_PER_RIDGE_OUTPUT = 4.0
_FROZEN_LAYERS = 2


def make_student(body: keras.Model, classes: int, start: Examples, lessons: Floats) -> keras.Model:
    """`body` under a head that gives logits and a lesson. The first `lessons` are for `start`.

    The head starts fitted, since a random one would upset the body before it learned anything.
    """
    features, mean, scale = standardized(np.hstack(depths_of(body, start)))
    head = fit_head(features, start.targets, classes)
    gram = features.T @ features + 0.1 * len(features) * np.eye(features.shape[1], dtype=np.float32)
    to_lesson = np.linalg.solve(gram, features.T @ lessons[: len(start)])
    _freeze_costly_layers(body)
    dense = layers.Dense(classes + lessons.shape[1])
    scaled = layers.Normalization(mean=mean, variance=scale**2)(layers.Concatenate()(body.outputs))
    student = keras.Model(body.input, dense(scaled))
    dense.kernel.assign(np.hstack([_LOGITS_PER_RIDGE_OUTPUT * head.kernel, to_lesson]))
    return student


def _freeze_costly_layers(body: keras.Model) -> None:
    """The first and the depthwise filters are few, and their gradients take half of a step."""
    filters = [layer for layer in body.layers if layer.weights]
    for number, layer in enumerate(filters):
        layer.trainable = not (number < _FROZEN_LAYERS or isinstance(layer, layers.DepthwiseConv2D))


def make_objective(classes: int, lessons: Floats, label_smoothing: float) -> Objective:
    """`lessons` has a row for each row of the examples' store, with zeros where there is none.

    A target from `classes` up is no label.
    """
    table = tf.constant(lessons)

    def target(_: tf.Tensor, targets: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.one_hot(targets, classes), tf.gather(table, rows)], axis=1)

    def given(values: tf.Tensor) -> tf.Tensor:
        return tf.sign(tf.reduce_max(tf.abs(values), axis=1))

    def loss(wanted: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
        label, lesson = wanted[:, :classes], wanted[:, classes:]
        by_label = keras.losses.categorical_crossentropy(
            label, output[:, :classes], True, label_smoothing
        )
        by_lesson = tf.reduce_mean((lesson - output[:, classes:]) ** 2, axis=1)
        return given(label) * by_label + _LESSON_WEIGHT * given(lesson) * by_lesson

    def accuracy(wanted: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
        labelled = given(wanted[:, :classes])
        right = keras.metrics.categorical_accuracy(wanted[:, :classes], output[:, :classes])
        return tf.math.divide_no_nan(right * labelled, tf.reduce_mean(labelled))

    return Objective(target, loss, accuracy)
