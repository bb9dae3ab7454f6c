"""A Keras model's outputs for pictures."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.system.parallel import core_count, ordered_map
from edgecls_train.backend import keras, tf
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import in_batches

_BATCHES_AT_ONCE = 2  # one alone leaves cores idle between its operations

_traced = weakref.WeakKeyDictionary[keras.Model, Any]()


def traced(model: keras.Model) -> Callable[[Pixels], Any]:
    """For a batch of any length. `predict_on_batch` would trace the model again for each."""
    if model not in _traced:
        signature, own = tf.TensorSpec((None, *model.input_shape[1:]), tf.uint8), weakref.ref(model)
        _traced[model] = tf.function(
            lambda pixels: own()(tf.cast(pixels, tf.float32), training=False),  # type: ignore[misc]
            input_signature=[signature],
            autograph=False,
        )
    return _traced[model]


def outputs_of(model: keras.Model, examples: Examples) -> Any:
    """An array, or a list of them for a model with several outputs."""
    return joined_outputs(traced(model), in_batches(examples))


def depths_of(body: keras.Model, examples: Examples) -> list[Floats]:
    """A backbone's features at each of its cuts, even if it has only one."""
    return keras.tree.flatten(outputs_of(body, examples))


def joined_outputs(run: Callable[[Pixels], Any], batches: Sequence[Examples]) -> Any:
    workers = min(_BATCHES_AT_ONCE, core_count())
    outputs = ordered_map(lambda batch: run(batch.pixels()), batches, workers)
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *outputs)


def logits_of(classifier: keras.Model, examples: Examples) -> Floats:
    logits = np.log(np.maximum(outputs_of(classifier, examples), 1e-30))
    return logits - logits.mean(axis=1, keepdims=True)
