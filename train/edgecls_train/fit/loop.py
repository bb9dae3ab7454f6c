"""The fitting loop, for training from scratch and for fine-tuning."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from edgecls.arrays import Floats
from edgecls.system.machine import cpu_info
from edgecls.system.terminal import Progress, say
from edgecls_train.backend import keras, tf
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import Objective, in_batches, training_batches, validation_batches
from edgecls_train.fit.optimizers import make_optimizer
from edgecls_train.fit.recipe import Recipe
from edgecls_train.run.checkpoints import Stage
from edgecls_train.run.folders import HopelessError

History = list[dict[str, float]]


def fit(
    model: keras.Model,
    objective: Objective,
    recipe: Recipe,
    training: Examples,
    validation: Examples | None,
    seed: int,
    stage: Stage = Stage(),  # noqa: B008
) -> History:
    """Fit `model`, and leave it with the weights that had the lowest validation loss, if any."""
    epochs, steps = recipe.epochs_for(len(training)), recipe.steps_per_epoch(len(training))
    view = model.input_shape[1:3]
    with (
        _on_all_devices(model) as learner,
        _precision(learner, recipe),
        Progress(stage.title, epochs * steps) as report,
    ):
        learner.compile(
            make_optimizer(recipe, epochs * steps, learner),
            objective.loss,
            weighted_metrics=[objective.metric],
            jit_compile=False,
        )
        watcher = _Watcher(learner, stage, report, epochs, steps)
        if (done := len(watcher.history)) < epochs:
            if done:
                say(f"{stage.title}: continuing after epoch {done} of {epochs}")
            learner.fit(
                training_batches(training, objective, recipe, view, seed, done),
                validation_data=validation and validation_batches(validation, objective, view),
                initial_epoch=done,
                epochs=epochs,
                steps_per_epoch=steps,
                validation_steps=validation and len(in_batches(validation)),
                callbacks=[watcher],
                shuffle=False,
                verbose=0,
            )
        weights = watcher.best_weights or learner.get_weights()
    model.set_weights(weights)
    return watcher.history


def metric_in(figures: Mapping[str, float]) -> str:
    """The name of the one figure of an epoch that its objective added."""
    return next(name for name in figures if name not in ("epoch", "loss") and "val_" not in name)


@cache
def _strategy() -> Any:
    """TensorFlow uses one GPU by itself. Several need a strategy, and share each batch."""
    gpus = tf.config.list_logical_devices("GPU")
    names = [device.name for device in gpus or tf.config.list_logical_devices("CPU")]
    if gpus or len(names) > 1:
        say(f"Training on {', '.join(name.removeprefix('/device:') for name in names)}")
    return tf.distribute.MirroredStrategy(names) if len(names) > 1 else None


@contextmanager
def _on_all_devices(model: keras.Model) -> Iterator[keras.Model]:
    if _strategy() is None:
        yield model
        return
    with _strategy().scope():
        mirrored = keras.models.clone_model(model)
        mirrored.set_weights(model.get_weights())
        yield mirrored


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
    """Reports progress, keeps the best weights, and saves all state after each epoch."""

    def __init__(
        self,
        learner: keras.Model,
        stage: Stage,
        report: Callable[[int, str], None],
        epochs: int,
        steps: int,
    ) -> None:
        super().__init__()
        self.stage, self.report, self.epochs, self.steps = stage, report, epochs, steps
        # A model's variables include dropout's random state. Its metrics' are built later.
        layer_variables = [v for layer in learner.layers for v in layer.variables]
        self.variables = [*layer_variables, *learner.optimizer.variables]
        self.history: History = []
        self.best_weights: list[Floats] = []
        self.latest = ""
        if saved := stage.load():
            self.history = json.loads(saved["history"].item())
            for number, variable in enumerate(self.variables):
                variable.assign(saved[f"state_{number}"])
            self.best_weights = [saved[name] for name in saved if name.startswith("best_")]
            if self._is_best_epoch():
                self.best_weights = learner.get_weights()

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        done = len(self.history)
        self.report(done * self.steps + batch + 1, f"epoch {done + 1}/{self.epochs}{self.latest}")

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not all(map(math.isfinite, logs.values())):
            raise HopelessError(
                f"The loss became NaN in epoch {epoch + 1}, so training failed. "
                "Try a lower --learning-rate, or another --normalize."
            )
        if f"val_{(name := metric_in(logs))}" in logs:
            self.latest = f", validation {name} {logs[f'val_{name}']:.4f}"
        self.history.append({"epoch": epoch + 1, **logs})
        state = {f"state_{n}": variable.numpy() for n, variable in enumerate(self.variables)}
        if self._is_best_epoch():
            self.best_weights = self.model.get_weights()
        else:
            state |= {f"best_{n}": weights for n, weights in enumerate(self.best_weights)}
        self.stage.save({"history": json.dumps(self.history), **state})

    def _is_best_epoch(self) -> bool:
        *earlier, latest = (row.get("val_loss", math.inf) for row in self.history)
        return latest < min(earlier, default=math.inf)
