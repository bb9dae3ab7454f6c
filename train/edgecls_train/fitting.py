"""The fitting loop. Training, fine-tuning and int8 repair all use it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgecls.errors import EdgeclsError
from edgecls.machine import cpu_info
from edgecls.results import Floats
from edgecls_train.augmentation import warp
from edgecls_train.backend import keras, tf
from edgecls_train.console import progress
from edgecls_train.examples import Examples, class_weights
from edgecls_train.optimizers import make_optimizer
from edgecls_train.recipe import Recipe

History = list[dict[str, float]]

_PIXELS_PER_BATCH = 1_000_000  # when only predicting


@dataclass(frozen=True)
class Objective:
    """What to learn: `target(pictures, classes, rows)` is the output wanted for a batch."""

    target: Callable[..., tf.Tensor]
    loss: Any
    metric: Any


def classify(classes: int, label_smoothing: float) -> Objective:
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=label_smoothing)
    return Objective(lambda _, targets, __: tf.one_hot(targets, classes), loss, "accuracy")


def reconstruct() -> Objective:
    return Objective(lambda pictures, *_: pictures / 255, _pixel_crossentropy, "mse")


def _pixel_crossentropy(wanted: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    # Flat, since Keras averages over the last axis, which is slow when that is one channel.
    flat = (tf.reshape(each, [tf.shape(each)[0], -1]) for each in (wanted, output))
    return keras.losses.binary_crossentropy(*flat)


def fit(
    model: keras.Model,
    objective: Objective,
    recipe: Recipe,
    training: Examples,
    validation: Examples | None,
    seed: int,
    title: str = "Training",
) -> History:
    """Fit `model`, and leave it with the weights that had the lowest validation loss, if any."""
    epochs, steps = recipe.epochs_for(len(training)), recipe.steps_per_epoch(len(training))
    with _precision(model, recipe), progress(title, epochs * steps) as report:
        model.compile(
            make_optimizer(recipe, epochs * steps, model),
            objective.loss,
            weighted_metrics=[objective.metric],
            jit_compile=False,
        )
        watcher = _Watcher(report, epochs, steps)
        model.fit(
            _training_batches(training, objective, recipe, seed),
            validation_data=validation and _validation_batches(validation, objective),
            epochs=epochs,
            steps_per_epoch=steps,
            validation_steps=validation and len(validation.batches(_batch_size(validation))),
            callbacks=[watcher],
            shuffle=False,
            verbose=0,
        )
    if validation:
        model.set_weights(watcher.best_weights)
    return watcher.history


def outputs_of(model: keras.Model, examples: Examples) -> Any:
    """An array, or a list of them for a model with several outputs."""
    batches = examples.batches(_batch_size(examples))
    outputs = [model.predict_on_batch(batch.pixels().astype(np.float32)) for batch in batches]
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *outputs)


def logits_of(classifier: keras.Model, examples: Examples) -> Floats:
    logits = np.log(np.maximum(outputs_of(classifier, examples), 1e-30))
    return logits - logits.mean(axis=1, keepdims=True)


def _batch_size(examples: Examples) -> int:
    return max(1, _PIXELS_PER_BATCH // examples.store[0].size)


def _training_batches(
    examples: Examples, objective: Objective, recipe: Recipe, seed: int
) -> tf.data.Dataset:
    shape = examples.store.shape[1:]
    size = min(recipe.batch_size, len(examples))
    count = size * recipe.steps_per_epoch(len(examples))
    # Evenly spaced marks along the summed weights draw every class equally often, and with
    # balanced classes each picture once.
    edges = np.cumsum(class_weights(examples.targets)) * count / len(examples)

    def generate() -> Iterator[tuple[Any, ...]]:
        random = np.random.default_rng(seed)
        while True:
            drawn = np.searchsorted(edges[:-1], np.arange(count) + random.random())
            transforms = recipe.augmentation.draw(random, count, *shape[:2]).reshape(-1, size, 8)
            batches = examples[random.permutation(drawn)].batches(size)
            for batch, batch_transforms in zip(batches, transforms, strict=True):
                yield batch.pixels(), batch.targets, batch.rows, batch_transforms

    def prepare(pixels: Any, targets: Any, rows: Any, transforms: Any) -> tuple[Any, ...]:
        pictures = tf.cast(pixels, tf.float32)
        pictures = warp(pictures, transforms) if recipe.augmentation else pictures
        return pictures, objective.target(pictures, targets, rows)

    return _dataset(generate, shape, extra=(None, 8)).map(prepare).prefetch(2)


def _validation_batches(examples: Examples, objective: Objective) -> tf.data.Dataset:
    size = _batch_size(examples)
    weights = class_weights(examples.targets).astype(np.float32)

    def generate() -> Iterator[tuple[Any, ...]]:
        while True:
            for number, batch in enumerate(examples.batches(size)):
                yield batch.pixels(), batch.targets, batch.rows, weights[number * size :][:size]

    def prepare(pixels: Any, targets: Any, rows: Any, weights: Any) -> tuple[Any, ...]:
        pictures = tf.cast(pixels, tf.float32)
        return pictures, objective.target(pictures, targets, rows), weights

    return _dataset(generate, examples.store.shape[1:], extra=(None,)).map(prepare)


def _dataset(
    generate: Callable[[], Iterator[Any]], shape: tuple[int, ...], extra: tuple[int | None, ...]
) -> tf.data.Dataset:
    signature = (
        tf.TensorSpec((None, *shape), tf.uint8),
        tf.TensorSpec((None,), tf.int32),
        tf.TensorSpec((None,), tf.int32),
        tf.TensorSpec(extra, tf.float32),
    )
    return tf.data.Dataset.from_generator(generate, output_signature=signature)


@contextmanager
def _precision(model: keras.Model, recipe: Recipe) -> Iterator[None]:
    """Compute in bfloat16 while fitting. The weights, and the saved model, stay float32."""
    native = "_bf16" in cpu_info().get("flags", "") and not tf.config.list_physical_devices("GPU")
    hidden = model.layers[2:-1] if recipe.bfloat16 and native else []  # not pixels or scores
    for layer in hidden:
        layer.dtype_policy = "mixed_bfloat16"
    yield
    for layer in hidden:
        layer.dtype_policy = "float32"


class _Watcher(keras.callbacks.Callback):
    def __init__(self, report: Callable[[int, str], None], epochs: int, steps: int) -> None:
        super().__init__()
        self.report, self.epochs, self.steps = report, epochs, steps
        self.history: History = []
        self.best_weights: list[Floats] = []
        self.lowest_loss = math.inf
        self.latest = ""

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        done = len(self.history)
        self.report(done * self.steps + batch + 1, f"epoch {done + 1}/{self.epochs}{self.latest}")

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not all(map(math.isfinite, logs.values())):
            raise EdgeclsError(
                f"The loss stopped being a number in epoch {epoch + 1}, so training failed. "
                "Try a lower --learning-rate, or another --normalize."
            )
        if logs.get("val_loss", math.inf) < self.lowest_loss:
            self.lowest_loss, self.best_weights = logs["val_loss"], self.model.get_weights()
        for name in "accuracy", "mse":
            if f"val_{name}" in logs:
                self.latest = f", validation {name} {logs[f'val_{name}']:.4f}"
        self.history.append({"epoch": epoch + 1, **logs})
