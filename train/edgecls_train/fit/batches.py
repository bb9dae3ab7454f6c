"""The batches that a network is fitted on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from edgecls.arrays import Pixels
from edgecls.tasks.autoencoder import with_noise
from edgecls_train.backend import keras, tf
from edgecls_train.data.augmentation import Augmentation, Size, warp
from edgecls_train.data.examples import Examples, class_weights
from edgecls_train.fit.recipe import Recipe

_PIXELS_PER_BATCH = 1_000_000  # when only predicting
_CLEANER_SHARE = 16  # one picture in this many gets less noise, so that clean ones are rebuilt too


@dataclass(frozen=True)
class Objective:
    """What to learn: `target(pictures, classes, rows)` is the output wanted for a batch."""

    target: Callable[..., tf.Tensor]
    loss: Any
    metric: Any
    noise: float = 0.0  # added to what the network sees, and not to its target


def classify(classes: int, label_smoothing: float) -> Objective:
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=label_smoothing)
    return Objective(lambda _, targets, __: tf.one_hot(targets, classes), loss, "accuracy")


def in_batches(examples: Examples) -> list[Examples]:
    return examples.batches(max(1, _PIXELS_PER_BATCH // examples.store[0].size))


def training_batches(
    examples: Examples,
    objective: Objective,
    recipe: Recipe,
    view: Size,
    seed: int,
    first_epoch: int,
) -> tf.data.Dataset:
    """The examples may be larger than the `view` that the network takes, if they are warped."""
    shape = examples.store.shape[1:]
    size = _shareable(min(recipe.batch_size, len(examples)))
    total = size * recipe.steps_per_epoch(len(examples))
    # Evenly spaced marks along the summed weights draw every class equally often, and with
    # balanced classes each picture once.
    edges = np.cumsum(class_weights(examples.targets)) * total / len(examples)

    def generate() -> Iterator[tuple[Any, ...]]:
        random = np.random.default_rng(seed)
        for epoch in count():
            drawn = np.searchsorted(edges[:-1], np.arange(total) + random.random())
            transforms = recipe.augmentation.draw(random, total, shape[:2], view).reshape(
                -1, size, 8
            )
            order = random.permutation(drawn)
            if epoch >= first_epoch:
                noise = np.random.default_rng([seed, epoch])
                for batch, warps in zip(examples[order].batches(size), transforms, strict=True):
                    yield *_arrays(batch, objective, noise, recipe.augmentation), warps

    def prepare(pixels: Any, seen: Any, targets: Any, rows: Any, warps: Any) -> tuple[Any, ...]:
        def augmented(batch: Any) -> Any:
            pictures = tf.cast(batch, tf.float32)
            return warp(pictures, warps, view) if recipe.augmentation.warps else pictures

        pictures = augmented(pixels)
        wanted = objective.target(pictures, targets, rows)
        return augmented(seen) if objective.noise else pictures, wanted

    return _dataset(generate, shape, extra=(None, 8)).map(prepare).prefetch(2)


def validation_batches(examples: Examples, objective: Objective, view: Size) -> tf.data.Dataset:
    balance = class_weights(examples.targets).astype(np.float32)
    batches, weights, start = [], [], 0
    for batch in in_batches(examples):  # filled up with pictures that do not count
        batches.append(batch[np.arange(_shareable(len(batch))) % len(batch)])
        counted = balance[start : (start := start + len(batch))]
        weights.append(np.pad(counted, (0, len(batches[-1]) - len(batch))))

    def generate() -> Iterator[tuple[Any, ...]]:
        while True:
            noise = np.random.default_rng(0)
            for batch, batch_weights in zip(batches, weights, strict=True):
                yield *_arrays(batch, objective, noise, Augmentation()), batch_weights

    def prepare(pixels: Any, seen: Any, targets: Any, rows: Any, weights: Any) -> tuple[Any, ...]:
        wanted = objective.target(tf.cast(pixels, tf.float32), targets, rows)
        pictures = tf.cast(seen if objective.noise else pixels, tf.float32)
        if examples.store.shape[1:3] != view:
            pictures = tf.image.resize(pictures, view)
        return pictures, wanted, weights

    return _dataset(generate, examples.store.shape[1:], extra=(None,)).map(prepare)


def _shareable(size: int) -> int:
    """Keras fails on a batch that its devices cannot share evenly."""
    return size + -size % tf.distribute.get_strategy().num_replicas_in_sync


def _arrays(
    batch: Examples, objective: Objective, random: np.random.Generator, augmentation: Augmentation
) -> tuple[Any, ...]:
    pixels = augmentation.repaint(batch.pixels(), random)
    seen: Pixels = pixels[:0]
    if objective.noise:
        seen = with_noise(pixels, objective.noise, random)
        cleaner = slice(0, None, _CLEANER_SHARE)
        seen[cleaner] = with_noise(pixels[cleaner], objective.noise * random.random() ** 2, random)
    return pixels, seen, batch.targets, batch.rows


def _dataset(
    generate: Callable[[], Iterator[Any]], shape: tuple[int, ...], extra: tuple[int | None, ...]
) -> tf.data.Dataset:
    signature = (
        *[tf.TensorSpec((None, *shape), tf.uint8)] * 2,
        *[tf.TensorSpec((None,), tf.int32)] * 2,
        tf.TensorSpec(extra, tf.float32),
    )
    options = tf.data.Options()
    # Closing an iterator waits for the tuner's thread, which sleeps for up to a minute.
    options.autotune.enabled = False
    return tf.data.Dataset.from_generator(generate, output_signature=signature).with_options(
        options
    )
