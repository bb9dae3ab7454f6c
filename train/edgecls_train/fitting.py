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
from edgecls_train.examples import Examples
from edgecls_train.recipe import Recipe

History = list[dict[str, float]]

_WARM_UP_SHARE = 0.05
_PIXELS_PER_BATCH = 2_000_000  # when only predicting


@dataclass(frozen=True)
class Objective:
    """What to learn: `target(pictures, classes)` is the output wanted for a batch."""

    target: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    loss: Any
    metric: str


def classify(classes: int, label_smoothing: float) -> Objective:
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=label_smoothing)
    return Objective(lambda _, targets: tf.one_hot(targets, classes), loss, "accuracy")


def reconstruct() -> Objective:
    return Objective(lambda pictures, _: pictures / 255, _pixel_crossentropy, "mse")


def _pixel_crossentropy(wanted: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    # Flat, since Keras averages over the last axis, which is slow when that is one channel.
    flat = (tf.reshape(each, [tf.shape(each)[0], -1]) for each in (wanted, output))
    return keras.losses.binary_crossentropy(*flat)


def fit(
    model: keras.Model,
    objective: Objective,
    recipe: Recipe,
    training: Examples,
    validation: Examples,
    seed: int,
    title: str = "Training",
) -> History:
    """Fit `model`, and leave it with the weights that had the lowest validation loss."""
    epochs, steps = recipe.epochs_for(len(training)), recipe.steps_per_epoch(len(training))
    with _precision(model, recipe), progress(title, epochs * steps) as report:
        model.compile(
            _optimizer(recipe, epochs * steps),
            objective.loss,
            weighted_metrics=[objective.metric],
            jit_compile=False,
        )
        watcher = _Watcher(report, epochs, steps, objective.metric)
        model.fit(
            _training_batches(training, objective, recipe, seed),
            validation_data=_validation_batches(validation, objective),
            epochs=epochs,
            steps_per_epoch=steps,
            validation_steps=len(validation.batches(_batch_size(validation))),
            callbacks=[watcher],
            shuffle=False,
            verbose=0,
        )
    model.set_weights(watcher.best_weights)
    return watcher.history


def outputs_of(model: keras.Model, examples: Examples) -> Floats:
    batches = examples.batches(_batch_size(examples))
    return np.concatenate([model.predict_on_batch(b.pixels().astype(np.float32)) for b in batches])


def _batch_size(examples: Examples) -> int:
    return max(1, _PIXELS_PER_BATCH // examples.store[0].size)


def _optimizer(recipe: Recipe, steps: int) -> keras.Optimizer:
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    schedule = keras.optimizers.schedules.CosineDecay(
        recipe.learning_rate / warm_up,
        decay_steps=max(1, steps - warm_up),
        warmup_target=recipe.learning_rate,
        warmup_steps=warm_up,
    )
    if not recipe.weight_decay:
        return keras.optimizers.Adam(schedule)
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=recipe.weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer


def _training_batches(
    examples: Examples, objective: Objective, recipe: Recipe, seed: int
) -> tf.data.Dataset:
    shape = examples.store.shape[1:]
    size = min(recipe.batch_size, len(examples))
    count = size * recipe.steps_per_epoch(len(examples))
    # Evenly spaced marks along the summed weights draw every class equally often, and with
    # balanced classes each picture once.
    edges = np.cumsum(examples.class_weights()) * count / len(examples)

    def generate() -> Iterator[tuple[Any, ...]]:
        random = np.random.default_rng(seed)
        while True:
            drawn = np.searchsorted(edges[:-1], np.arange(count) + random.random())
            transforms = recipe.augmentation.draw(random, count, *shape[:2]).reshape(-1, size, 8)
            batches = examples[random.permutation(drawn)].batches(size)
            for batch, batch_transforms in zip(batches, transforms, strict=True):
                yield batch.pixels(), batch.targets, batch_transforms

    def prepare(pixels: tf.Tensor, targets: tf.Tensor, transforms: tf.Tensor) -> tuple[Any, ...]:
        pictures = tf.cast(pixels, tf.float32)
        pictures = warp(pictures, transforms) if recipe.augmentation else pictures
        return pictures, objective.target(pictures, targets)

    return _dataset(generate, shape, extra=(None, 8)).map(prepare).prefetch(2)


def _validation_batches(examples: Examples, objective: Objective) -> tf.data.Dataset:
    size = _batch_size(examples)
    weights = examples.class_weights().astype(np.float32)

    def generate() -> Iterator[tuple[Any, ...]]:
        while True:
            for number, batch in enumerate(examples.batches(size)):
                yield batch.pixels(), batch.targets, weights[number * size :][:size]

    def prepare(pixels: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tuple[Any, ...]:
        pictures = tf.cast(pixels, tf.float32)
        return pictures, objective.target(pictures, targets), weights

    return _dataset(generate, examples.store.shape[1:], extra=(None,)).map(prepare)


def _dataset(
    generate: Callable[[], Iterator[Any]], shape: tuple[int, ...], extra: tuple[int | None, ...]
) -> tf.data.Dataset:
    signature = (
        tf.TensorSpec((None, *shape), tf.uint8),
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
    def __init__(
        self, report: Callable[[int, str], None], epochs: int, steps: int, metric: str
    ) -> None:
        super().__init__()
        self.report, self.epochs, self.steps, self.metric = report, epochs, steps, metric
        self.history: History = []
        self.best_weights: list[Floats] = []

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        done = len(self.history)
        status = f"epoch {done + 1}/{self.epochs}"
        if done:
            status += f", validation {self.metric} {self.history[-1]['val_' + self.metric]:.4f}"
        self.report(done * self.steps + batch + 1, status)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"] + logs["val_loss"]):
            raise EdgeclsError(
                f"The loss stopped being a number in epoch {epoch + 1}, so training failed. "
                "Try a lower --learning-rate, or another --normalize."
            )
        if all(logs["val_loss"] < earlier["val_loss"] for earlier in self.history):
            self.best_weights = self.model.get_weights()
        self.history.append({"epoch": epoch + 1, **logs})
