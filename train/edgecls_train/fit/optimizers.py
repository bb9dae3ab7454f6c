"""The optimizer that a recipe describes."""

import math

import numpy as np

from edgecls.arrays import Floats
from edgecls_train.backend import keras, tf
from edgecls_train.fit.recipe import Recipe

_WARM_UP_SHARE = 0.05
_BIAS_SCALE = 0.3


class RelativeAdam(keras.optimizers.Adam):
    """Adam whose steps are a fraction of each filter's own size.

    With batch norm folded in, the filters of one network differ in size ten-thousandfold, so no
    single step suits them all.
    """

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self._scales = [_filter_sizes(variable.numpy()) for variable in variables]

    def update_step(
        self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor
    ) -> None:
        scale = self._scales[self._get_variable_index(variable)]
        super().update_step(gradient, variable, learning_rate * scale)


def _filter_sizes(weights: Floats) -> Floats | float:
    if weights.ndim == 1:
        return _BIAS_SCALE
    depthwise = weights.ndim == 4 and weights.shape[-1] == 1
    axes = (0, 1) if depthwise else tuple(range(weights.ndim - 1))
    return np.sqrt(np.mean(weights**2, axis=axes, keepdims=True))


def make_optimizer(recipe: Recipe, steps: int, model: keras.Model) -> keras.Optimizer:
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    schedule = keras.optimizers.schedules.CosineDecay(
        recipe.learning_rate / warm_up,
        decay_steps=max(1, steps - warm_up),
        warmup_target=recipe.learning_rate,
        warmup_steps=warm_up,
    )
    kind = RelativeAdam if recipe.relative_steps else keras.optimizers.Adam
    optimizer = kind(schedule, weight_decay=recipe.weight_decay or None)  # decoupled, as in AdamW
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    optimizer.build(model.trainable_variables)
    return optimizer
