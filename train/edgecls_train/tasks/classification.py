"""Training and proving a classifier."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats
from edgecls.datasets import Dataset, Split
from edgecls.datasets.quality.survey import Survey
from edgecls.datasets.sorting import is_model_labelled
from edgecls.display.numbers import listed
from edgecls.errors import DataError
from edgecls.modelfile.manifest import NO_ESTIMATE, ModelWarning
from edgecls.preprocessing.spec import Crop, InputSpec
from edgecls.system.terminal import say
from edgecls.tasks.classification import UNFAMILIARITY, Classification
from edgecls.tasks.scores.comparison import conclusion
from edgecls.tasks.scores.confusion import Confusion
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import Objective, classify
from edgecls_train.fit.confidence import calibrate
from edgecls_train.fit.inference import logits_of, outputs_of
from edgecls_train.fit.recipe import Recipe
from edgecls_train.rejection import LIMIT, QUICK_LIMIT, Detector, fit_rejection
from edgecls_train.rejection.features import Features
from edgecls_train.report.plots import draw_attention, plot_confusion
from edgecls_train.scenes.differences import attention, contradictions
from edgecls_train.scenes.expectation import can_estimate, doubts, expected_accuracy
from edgecls_train.scenes.grouping import Grouping, by_scene
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.classifiers import kept_by_quick, labels_by, with_labels
from edgecls_train.tasks.training import FITTING, Gallery, Review, Training

if TYPE_CHECKING:
    from edgecls_train.fit.fitted import Fitted, Quick
    from edgecls_train.run.record import Run

_ONE_SIDED_95 = 1.645
# The more held-out answers, the more are sure and wrong. On few, calibration keeps scores lower.
_SURE, _SURE_AMONG_MANY, _MANY = 0.8, 0.95, 400


class ClassifierTraining(Training):
    metric = "accuracy"
    settings = (*FITTING, "light", "unlabelled")
    task: Classification

    @classmethod
    def for_data(cls, dataset: Dataset, name: str, settings: Settings) -> Self:
        dataset.check_trainable(name)
        return cls(Classification(dataset.labels))

    def usable(self, dataset: Dataset) -> dict[str, Split]:
        for name in (name for name, split in dataset.splits.items() if split.targets is None):
            say(f"Not using the {name} images, which have no labels.")
        return {name: split for name, split in dataset.splits.items() if split.targets is not None}

    def test_split(self, dataset: Dataset, name: str) -> dict[str, Split]:
        split = dataset.matched_to(self.task.labels).to_evaluate()
        if split.targets is None:
            raise DataError(f"--test {name} has no labels. Give it a folder for each class.")
        return {"test": split}

    def check_survey(self, seen: Survey, readable: Dataset) -> None:
        readable.check_trainable("The readable data")
        seen.check_classes_differ()

    def grouping(self, seen: Survey, spec: InputSpec, settings: Settings) -> Grouping:
        return by_scene(seen, spec, settings.weights, compare=not settings.fast)

    def describe(self, examples: Examples) -> str:
        counts = zip(self.task.labels, np.bincount(examples.targets), strict=True)
        classes = [f"{name} ({count:,})" for name, count in counts]
        return f"{len(classes)} classes: {listed(classes)}"

    def width(self, settings: Settings) -> int:
        return len(self.task.labels)

    def objective(self, recipe: Recipe, settings: Settings) -> Objective:
        return classify(len(self.task.labels), recipe.label_smoothing)

    def finish(self, model: keras.Model, validation: Examples) -> None:
        logits = logits_of(model, validation)
        calibrate(logits, validation.targets, shift=False).fold_into(model.layers[-1])

    def scores(self, answers: Answers) -> Confusion:
        guesses = answers.values.argmax(axis=1)
        return Confusion.of(self.task.labels, answers.examples.targets, guesses)

    def fault(self, answers: Answers) -> str | None:
        """Any constant guess recalls one class in full and the rest not at all.

        So the mean recall is the measure, however unequal the classes are.
        """
        scores = self.scores(answers)
        counts = scores.confusion.sum(axis=1)
        present = counts[counts > 0]
        chance = 1 / max(2, len(present))
        recall = float(np.mean(scores.confusion.diagonal()[counts > 0] / present))
        luck = _ONE_SIDED_95 * math.sqrt(chance * (1 - chance) * np.sum(1 / present)) / len(present)
        if recall >= chance + min(luck, (1 - chance) / 2):
            return None
        return (
            f"The model is no better than guessing. It is right about {scores.accuracy or 0:.1%} "
            f"of {scores.count:,} images, and always answering "
            f"{scores.labels[counts.argmax()]!r} gets {counts.max() / scores.count:.1%}."
        )

    def review(
        self, fitted: "Fitted", answers: Mapping[str, Answers], settings: Settings
    ) -> Review:
        model, problem = fitted.model, fitted.problem
        parts = problem.parts
        detector = fit_rejection(
            model,
            problem.training,
            problem.validation,
            problem.variation,
            rehearsals=fitted.rehearsals,
            contradictions=contradictions(problem.training, parts),
            seed=settings.seed,
            fast=settings.fast,
        )
        task, quick, quick_detector = replace(self.task, unfamiliar_above=LIMIT), fitted.quick, None
        kept: dict[str, NDArray[np.bool_]] = {}
        if quick:
            task = replace(task, pass_on_below=quick.pass_on_below, pass_on_above=QUICK_LIMIT)
            quick_detector, answers, kept = _with_quick_answers(task, quick, answers, settings.seed)
        metrics, warnings = self._expectation(fitted, answers["validation"], settings.fast)
        if problem.test:
            unfamiliarity = detector.scores(Features(model, detector.taps)(problem.test))
            rejected = task.rejections({UNFAMILIARITY: unfamiliarity[:, None]})
            metrics["test_rejected"] = float(np.mean(rejected & ~kept.get("test", np.False_)))
        shown: dict[str, Any] = {}
        if problem.scenery.fixed_camera:
            heat = attention(model, problem.training)
            shown["attention"] = draw_attention(problem.training, problem.spec, heat, parts)
            warnings += [_crop_advice(parts, problem.spec)] if parts else []
        return Review(task, answers, metrics, warnings, shown, detector, quick_detector)

    def _expectation(
        self, fitted: "Fitted", validation: Answers, fast: bool
    ) -> tuple[dict[str, float], list[ModelWarning]]:
        if fast:
            message = "--fast only checks that training runs, so no accuracy is estimated."
            return {}, [ModelWarning(NO_ESTIMATE, message)]
        scenery, labels = fitted.problem.scenery, self.task.labels
        held = fitted.held_out or validation[fitted.problem.unseen]
        held = held[~np.isin(held.examples.targets, scenery.lone)]
        targets, warnings = held.examples.targets, doubts(scenery, labels, held.examples.targets)
        if not can_estimate(targets, len(labels)):
            return {}, warnings
        if any(map(is_model_labelled, fitted.problem.training.originals())):
            message = (
                "The expected accuracy leaves out the model-labelled images, and the others are no "
                "random sample. For a figure to rely on, pass other photos with --test."
            )
            warnings.append(ModelWarning("model-labelled", message))
        right = held.values.argmax(axis=1) == targets
        return expected_accuracy(right, targets, held.examples.scenes), warnings

    def plot(self, fitted: "Fitted", answers: Answers, split: str, folder: Path) -> None:
        plot_confusion(self.scores(answers), split, folder / "confusion.png")

    def galleries(
        self, shown: Answers, split: str, own: Answers, fitted: "Fitted"
    ) -> list[Gallery]:
        worst = f"The most confident mistakes on the {split} images, as the model saw them."
        judges = "every kind of network that was tried is" if fitted.consensus else "the model is"
        suspects = (
            f"Training images that {judges} sure belong to another class. Look before you move "
            "one: if its label is right, keep it, since hard images teach the most."
        )
        own = fitted.consensus or own
        sure = _SURE_AMONG_MANY if fitted.consensus and len(own.values) >= _MANY else _SURE
        # Other pictures of its scene under the same label speak for that label.
        _, scenes, sizes = np.unique(own.examples.scenes, return_inverse=True, return_counts=True)
        alone = (sizes[scenes] == 1) | fitted.problem.scenery.fixed_camera
        return [
            self._mistakes("Worst mistakes", worst, shown, least_score=0),
            self._mistakes("Likely wrong labels", suspects, own[alone], sure),
        ]

    def taken_over(self, earlier: "Run") -> keras.Model:
        return with_labels(earlier.load_model(), earlier.labels, self.task.labels)

    def compare(self, earlier: "Run", run: "Run", examples: Examples) -> dict[str, float]:
        """A picture is right if it gets its own label, and so not if it is rejected."""
        truths = np.array(self.task.labels)[examples.targets]
        was, now = (
            labels_by(each, examples, self.task.labels) == truths for each in (earlier, run)
        )
        counts = {"count": len(now), "fixed": int(sum(now > was)), "broken": int(sum(was > now))}
        return counts | {"before": float(was.mean()), "after": float(now.mean())}

    def describe_comparison(self, figures: Mapping[str, float]) -> Iterator[str]:
        fixed, broken, count = (int(figures[name]) for name in ("fixed", "broken", "count"))
        yield (
            f"Of {count:,} images that neither run learned from, the earlier one labels "
            f"{figures['before']:.1%} right and this one {figures['after']:.1%}: it fixes "
            f"{fixed:,} and breaks {broken:,}."
        )
        yield conclusion(fixed, broken, count)

    def probabilities(self, answers: Answers) -> Floats:
        return answers.values

    def for_keras(self, held_out: Answers) -> Classification:
        """Labels are compared whether or not a picture is rejected, and the verdicts apart."""
        return replace(self.task, unfamiliar_above=None)

    def losses(self, was: Answers, now: Answers, max_drop: float) -> list[str]:
        before, after = (each.values.argmax(axis=1) == each.examples.targets for each in (was, now))
        lost = 100 * (before.astype(float) - after)
        # Paired by picture, so that one changed answer among a few is not a clear loss.
        if lost.mean() - _ONE_SIDED_95 * lost.std() / math.sqrt(len(lost)) > max_drop:
            return [f"loses {lost.mean():.1f} points, over --max-drop {max_drop:g}"]
        return []

    def is_sane(self, output: Floats) -> bool:
        rounding = 0 if (output * 256 % 1).any() else len(output) / 512  # of an int8 softmax
        return super().is_sane(output) and bool(abs(output.sum() - 1) < 0.01 + rounding)

    def _mistakes(self, title: str, note: str, answers: Answers, least_score: float) -> Gallery:
        labels, truth = self.task.labels, answers.examples.targets
        called, scores = answers.values.argmax(axis=1), answers.values.max(axis=1)
        wrong = np.flatnonzero((called != truth) & (scores >= least_score))

        def caption(at: int) -> str:
            return f"{labels[truth[at]]}, called {labels[called[at]]} ({scores[at]:.0%})"

        return Gallery(title, note, answers, wrong[np.argsort(-scores[wrong])], caption)


def _with_quick_answers(
    task: Classification, quick: "Quick", answers: Mapping[str, Answers], seed: int
) -> tuple[Detector, dict[str, Answers], dict[str, NDArray[np.bool_]]]:
    """The quick network's detector and, by split, the pair's answers and which of them are its."""
    problem = quick.problem
    splits = problem.training, problem.validation
    detector = fit_rejection(
        quick.model, *splits, problem.variation, quick.rehearsals, seed=seed, quick=True
    )
    features, merged, kept = Features(quick.model, detector.taps), {}, {}
    for name, main in answers.items():
        examples = getattr(problem, name)
        scores = outputs_of(quick.model, examples)
        kept[name] = kept_by_quick(task, scores, detector.scores(features(examples)))
        merged[name] = replace(main, values=np.where(kept[name][:, None], scores, main.values))
    return detector, merged, kept


def _crop_advice(parts: list[Crop], spec: InputSpec) -> ModelWarning:
    x, y, across, down = spec.crop or (0, 0, 1, 1)
    crops = np.array(parts) * (across, down, across, down) + (x, y, 0, 0)
    typed = np.floor(crops * 1000) / 1000  # rounded down, to stay within the picture
    flags = " or ".join("--crop " + ",".join(f"{each:g}" for each in crop) for crop in typed)
    if len(parts) == 1:
        advice = f"one small part of the view. To ignore the rest, train again with {flags}."
    else:
        advice = (
            f"{len(parts)} small parts of the view, and nothing says which of them matters, so "
            "many images will get no label. Train again on the one that you mean: "
            f"{flags}, as numbered in the report."
        )
    return ModelWarning("crop", f"The classes differ in {advice}")
