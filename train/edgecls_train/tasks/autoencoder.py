"""Training and proving an autoencoder. A picture's values are its error and its anomaly score."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Pixels
from edgecls.datasets import Dataset, Split
from edgecls.datasets.dataset import same_class
from edgecls.model import Model
from edgecls.tasks.autoencoder import (
    CODE,
    DECODER,
    ENCODER,
    Autoencoder,
    as_pixels,
    rebuilding_error,
)
from edgecls.tasks.scores.autoencoder import AutoencoderScores
from edgecls.tasks.task import SCORES
from edgecls_train.backend import keras, tf
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import Objective
from edgecls_train.fit.loop import outputs_of
from edgecls_train.fit.recipe import Recipe
from edgecls_train.report.plots import plot_reconstructions
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.training import MIN_AGREEMENT, Gallery, Part, Training

FALSE_ALARMS = 0.025
_SIGMAS = 1.96  # the same share, of a normal distribution
_ERROR_GROWTH_PER_POINT = 0.05  # what one point of --max-drop allows
_ROUNDING_ERROR = 1e-5  # the MSE of rounding pixels to 8 bits is a little under this


class AutoencoderTraining(Training):
    metric = "mse"
    settings = ("code_size", "denoise", "noise", "normal")
    parts: ClassVar[Mapping[str, Part]] = {
        ENCODER: Part(after=None, through=CODE, output=CODE),
        DECODER: Part(after=CODE, through=None, output=SCORES),
    }
    task: Autoencoder

    @classmethod
    def for_data(cls, dataset: Dataset, name: str, settings: Settings) -> Self:
        return cls(Autoencoder([], threshold=None, normal=dataset.normal_class(settings.normal)))

    def usable(self, dataset: Dataset) -> dict[str, Split]:
        """The normal pictures, without labels."""
        splits = {}
        for name, split in dataset.splits.items():
            if self.task.normal and split.targets is not None:
                is_normal = np.array(dataset.labels) == same_class(self.task.normal, dataset.labels)
                split = split.take(np.flatnonzero(is_normal[split.targets]))
            if len(split):
                splits[name] = replace(split, targets=None)
        return splits

    def test_split(self, dataset: Dataset, name: str) -> dict[str, Split]:
        return self.usable(replace(dataset, splits={"test": dataset.to_evaluate()}))

    def describe(self, examples: Examples) -> str | None:
        if not (normal := self.task.normal):
            return None
        return f"Only the class {normal!r} is used, so that the others can be found as anomalies."

    def width(self, settings: Settings) -> int:
        return settings.code_size or 0

    def objective(self, recipe: Recipe, settings: Settings) -> Objective:
        def loss(wanted: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
            # Flat, since Keras averages over the last axis, which is slow for one channel.
            flat = [tf.reshape(each, [tf.shape(each)[0], -1]) for each in (wanted, output)]
            crossentropy = keras.losses.binary_crossentropy(*flat)
            if not settings.sigma:
                return crossentropy
            # Denoising is judged by squared error. Alone, that lets the sigmoid saturate.
            return crossentropy + 20 * keras.losses.mean_squared_error(*flat)

        return Objective(lambda pictures, *_: pictures / 255, loss, self.metric, settings.sigma)

    def condensed(self, outputs: Floats, examples: Examples) -> Floats:
        pictures = (examples.store[row] for row in examples.rows)
        return np.array([*map(rebuilding_error, outputs, pictures)], np.float32)

    def scores(self, answers: Answers) -> AutoencoderScores:
        return AutoencoderScores(len(answers.values), float(answers.values[:, 0].mean()))

    def plot(self, model: keras.Model, answers: Answers, split: str, folder: Path) -> None:
        first = answers.examples[:10]
        path = folder / "reconstructions.png"
        plot_reconstructions(first.pixels(), outputs_of(model, first), path)

    def galleries(self, shown: Answers, split: str, own: Answers) -> list[Gallery]:
        worst = f"The {split} pictures with the highest anomaly scores."
        oddest = "Remove any that are not normal, or the model learns to pass them."
        return [
            _highest("Worst rebuilt", worst, shown),
            _highest("Oddest training pictures", oddest, own),
        ]

    def for_keras(self, held_out: Answers) -> Autoencoder:
        return replace(self.task, threshold=threshold_for(held_out.values[:, 1]))

    def for_file(self, of_keras: Autoencoder, was: Floats, now: Floats) -> Autoencoder:
        """Rounding shifts anomaly scores, so the threshold moves as the scores nearest to it do."""
        before, after, threshold = np.maximum(was[:, 1], 1e-9), now[:, 1], of_keras.threshold or 0
        nearest = np.argsort(np.abs(before - threshold))[: max(5, len(before) // 40)]
        moved = threshold + np.median(after[nearest] - before[nearest])
        return replace(of_keras, threshold=float(f"{moved:.5g}"))

    def least_agreement(self, count: int) -> float:
        """Among a few pictures, one may sit right on the threshold."""
        return min(MIN_AGREEMENT, 1 - 1.5 / count)

    def losses(self, was: Answers, now: Answers, max_drop: float) -> list[str]:
        before, after = self.scores(was).mse, self.scores(now).mse
        allowed = _ERROR_GROWTH_PER_POINT * max_drop
        if after <= before * (1 + allowed) + _ROUNDING_ERROR:
            return []
        return [
            f"has an error of {after:.5f}, more than {allowed:.0%} above the model's {before:.5f}"
        ]

    def part_faults(self, model: Model, pixels: Pixels) -> list[str]:
        in_halves = model.decode(model.network(ENCODER)(pixels)[CODE])
        if np.abs(in_halves.astype(int) - as_pixels(model.infer(pixels)[SCORES])).mean() > 1:
            return ["has an encoder and a decoder that differ from the whole"]
        return []


def _highest(title: str, note: str, answers: Answers) -> Gallery:
    scores = answers.values[:, 1]
    return Gallery(
        title, note, answers, np.argsort(-scores), lambda at: f"anomaly score {scores[at]:.3g}"
    )


def threshold_for(held_out_scores: NDArray[np.floating]) -> float:
    """The score that all but `FALSE_ALARMS` of normal pictures stay under."""
    logs = np.log(np.maximum(held_out_scores, 1e-9))
    observed = float(np.quantile(logs, 1 - FALSE_ALARMS))
    if len(logs) * FALSE_ALARMS >= 5:
        return math.exp(observed)
    # So few pictures do not show the tail, so allow for the one that their spread implies.
    spread = max(float(logs.std()), 0.1) * math.sqrt(1 + 3 / len(logs))
    return math.exp(max(observed, float(logs.mean()) + _SIGMAS * spread))
