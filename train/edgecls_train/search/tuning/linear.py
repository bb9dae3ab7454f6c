"""A backbone's features under a linear head, as one Keras model."""

from functools import reduce

import numpy as np

from edgecls.arrays import Floats
from edgecls_train.backend import keras, layers
from edgecls_train.data.examples import Examples
from edgecls_train.data.problem import Problem
from edgecls_train.fit.inference import depths_of
from edgecls_train.search.heads import fit_to_depths

HEAD = "head_"
_ENOUGH_PICTURES, _ENOUGH_OF_A_CLASS, _MOST_PICTURES = 6000, 30, 30_000
_FEWEST_VIEWS = 900


def head_pictures(classes: int) -> int:
    """The most that a head is fitted on."""
    return min(max(_ENOUGH_PICTURES, _ENOUGH_OF_A_CLASS * classes), _MOST_PICTURES)


def with_head(body: keras.Model, classes: int, name: str) -> tuple[keras.Model, list[keras.Layer]]:
    """One dense layer for each cut, since joined features would have to share an int8 scale."""
    heads = [layers.Dense(classes, name=f"{HEAD}{n}") for n in range(len(body.outputs))]
    parts = [head(features) for head, features in zip(heads, body.outputs, strict=True)]
    logits = reduce(lambda a, b: layers.Add()([a, b]), parts)
    return keras.Model(body.input, layers.Softmax(name="scores")(logits), name=name), heads


def with_fitted_head(
    body: keras.Model, examples: Examples, problem: Problem, seed: int, name: str
) -> tuple[keras.Model, list[keras.Layer], Floats]:
    """The model, its dense layers, and each example's logits with its scene left out."""
    views, classes = examples.varied(problem.variation, seed, _FEWEST_VIEWS), len(problem.labels)
    depths = depths_of(body, views)
    head = fit_to_depths(depths, views.targets, classes, views.scenes)
    model, heads = with_head(body, classes, name)
    ends = np.cumsum([features.shape[-1] for features in body.outputs])
    for layer, rows in zip(heads, np.split(head.kernel, ends[:-1]), strict=True):
        layer.set_weights([rows, head.bias / len(heads)])
    return model, heads, head.left_out[: len(examples)]
