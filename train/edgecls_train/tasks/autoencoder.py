"""Training and proving an autoencoder. A picture's values are its error and its anomaly score."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.datasets import Dataset, Split
from edgecls.datasets.dataset import same_class
from edgecls.model import Model
from edgecls.modelfile.manifest import ModelWarning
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
from edgecls_train.fit.confidence import moved_limit, upper_limit
from edgecls_train.fit.inference import outputs_of
from edgecls_train.fit.recipe import Recipe
from edgecls_train.report.plots import plot_reconstructions
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.training import FITTING, MIN_AGREEMENT, Gallery, Part, Review, Training

if TYPE_CHECKING:
    from edgecls_train.fit.fitted import Fitted

FALSE_ALARMS = 0.025
_ERROR_GROWTH_PER_POINT = 0.05  # what one point of --max-drop allows
_ROUNDING_ERROR = 1e-5  # the MSE of rounding pixels to 8 bits is a little under this


class AutoencoderTraining(Training):
    metric = "mse"
    settings = (*FITTING, "code_size", "denoise", "noise", "normal")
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

    def review(
        self, fitted: "Fitted", answers: Mapping[str, Answers], settings: Settings
    ) -> Review:
        message = (
            "The images come from a fixed camera, so validation is much like training, and the "
            "threshold may be too strict. Check it on another day's images with `edgecls evaluate`."
        )
        fixed = fitted.problem.scenery.fixed_camera
        warnings = [ModelWarning("fixed-camera", message)] if fixed else []
        threshold = self.for_keras(answers["validation"]).threshold
        return Review(
            self.task, answers, {}, warnings, {"threshold": threshold, "false_alarms": FALSE_ALARMS}
        )

    def plot(self, fitted: "Fitted", answers: Answers, split: str, folder: Path) -> None:
        first = answers.examples[:10]
        path = folder / "reconstructions.png"
        plot_reconstructions(first.pixels(), outputs_of(fitted.model, first), path)

    def galleries(
        self, shown: Answers, split: str, own: Answers, fitted: "Fitted"
    ) -> list[Gallery]:
        worst = f"The {split} images with the highest anomaly scores."
        oddest = "Remove any that are not normal, or the model learns to pass them."
        return [
            _highest("Worst rebuilt", worst, shown),
            _highest("Oddest training images", oddest, own),
        ]

    def for_keras(self, held_out: Answers) -> Autoencoder:
        scores = held_out.values[:, 1]
        return replace(self.task, threshold=upper_limit(scores, FALSE_ALARMS, len(scores)))

    def for_file(self, of_keras: Autoencoder, was: Floats, now: Floats) -> Autoencoder:
        return replace(
            of_keras, threshold=moved_limit(of_keras.threshold or 0, was[:, 1], now[:, 1])
        )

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
