"""What every task provides for training, its report, and export's verification."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from edgecls.arrays import Floats, Pixels
from edgecls.datasets import Dataset, Split
from edgecls.datasets.quality.survey import Survey
from edgecls.display.numbers import expected_accuracy, metric
from edgecls.model import Model
from edgecls.modelfile.manifest import ModelWarning, is_supported
from edgecls.preprocessing.spec import InputSpec
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples
from edgecls_train.fit.batches import Objective
from edgecls_train.fit.recipe import Recipe
from edgecls_train.rejection import Detector
from edgecls_train.scenes.grouping import Grouping, by_duplicates
from edgecls_train.settings import Settings
from edgecls_train.tasks.answers import Answers

if TYPE_CHECKING:
    from edgecls_train.fit.fitted import Fitted
    from edgecls_train.run.record import Run

MIN_AGREEMENT = 0.98
COMPARED = "compared"  # the metrics of `train --from` start with it
# The settings of a task whose networks are fitted by gradient descent.
FITTING = ("normalize", "epochs", "batch_size", "learning_rate", "flip", "zoom", "shear", "shift")


class Gallery(NamedTuple):
    """Pictures for the report, most telling first: positions in `answers`, and their captions."""

    title: str
    note: str
    answers: Answers
    positions: Any
    caption: Callable[[int], str]
    drawn: Callable[[Pixels, int], Pixels] = lambda pixels, position: pixels


class Review(NamedTuple):
    """What a task adds to the run of a fitted model."""

    task: Any  # the runtime's, as the run stores it
    answers: Mapping[str, Answers]  # of the model as it runs, by split
    metrics: dict[str, float]
    warnings: list[ModelWarning]
    shown: dict[str, Any]  # for its template
    detector: Detector | None = None
    quick_detector: Detector | None = None


class Part(NamedTuple):
    """A stretch of the network that export attaches as a network of its own."""

    after: str | None  # the layer whose output it takes, or None for pixels
    through: str | None  # its last layer, or None for the network's own
    output: str


class Training(ABC):
    """The report also needs a template here, named as the task is."""

    metric: ClassVar[str]  # the attribute of its scores that sums them up
    settings: ClassVar[tuple[str, ...]] = ()  # those that only some tasks take
    effort_sets_the_sample: ClassVar[bool] = False  # and so still applies after `--from`
    parts: ClassVar[Mapping[str, Part]] = {}

    def __init__(self, task: Any) -> None:
        self.task = task  # the runtime's

    # The data

    @classmethod
    @abstractmethod
    def for_data(cls, dataset: Dataset, name: str, settings: Settings) -> Self:
        """Refuse data from which it cannot learn."""

    @abstractmethod
    def usable(self, dataset: Dataset) -> dict[str, Split]:
        """The splits, with the pictures and targets that it uses."""

    @abstractmethod
    def test_split(self, dataset: Dataset, name: str) -> dict[str, Split]:
        """As `usable`, for the data of `--test`."""

    def check_survey(self, seen: Survey, readable: Dataset) -> None:  # noqa: B027
        """Refuse data that turned out to be of no use once it was read."""

    def grouping(self, seen: Survey, spec: InputSpec, settings: Settings) -> Grouping:
        return by_duplicates(seen)

    @abstractmethod
    def describe(self, examples: Examples) -> str | None: ...

    # Fitting, for a task that has architectures

    def width(self, settings: Settings) -> int:
        """The number that an architecture's `build` takes."""
        raise NotImplementedError

    def objective(self, recipe: Recipe, settings: Settings) -> Objective:
        raise NotImplementedError

    def finish(self, model: keras.Model, validation: Examples) -> None:  # noqa: B027
        """Adjust a fitted model on held-out pictures."""

    # Judging

    def condensed(self, outputs: Floats, examples: Examples) -> Floats:
        """A short row for each picture, which is all that judging needs."""
        return outputs

    @abstractmethod
    def scores(self, answers: Answers) -> Any: ...

    def fault(self, answers: Answers) -> str | None:
        return None

    @abstractmethod
    def review(
        self, fitted: "Fitted", answers: Mapping[str, Answers], settings: Settings
    ) -> Review:
        """`answers` are for "validation", and for "test" if there is such a split."""

    def figures(
        self, metrics: Mapping[str, float], warnings: Sequence[ModelWarning]
    ) -> Iterator[str]:
        """The lines that sum up a run, each figure with its count."""
        if expected := expected_accuracy(metrics):
            yield f"Expected accuracy {expected}"
        for name, value in metrics.items():
            split, _, figure = name.partition("_")
            superseded = expected and split == "validation"
            if split in ("expected", COMPARED) or figure in ("count", "rejected") or superseded:
                continue
            if is_supported(name, warnings):
                count, rejected = metrics.get(f"{split}_count"), metrics.get(f"{split}_rejected")
                yield (
                    f"{split.title()} {figure} {metric(name, value)}"
                    + (f" on {count:,} images" if count else "")
                    + (f", of which {rejected:.1%} are rejected as unfamiliar" if rejected else "")
                )

    @abstractmethod
    def plot(self, fitted: "Fitted", answers: Answers, split: str, folder: Path) -> None: ...

    @abstractmethod
    def galleries(
        self, shown: Answers, split: str, own: Answers, fitted: "Fitted"
    ) -> list[Gallery]:
        """`own` has the answers for training pictures."""

    # After `--from`

    def taken_over(self, earlier: "Run") -> keras.Model:
        """That run's network, ready to be fitted to this task."""
        return earlier.load_model()

    def compare(self, earlier: "Run", run: "Run", examples: Examples) -> dict[str, float]:
        """On pictures that neither has learned from."""
        before, after = (
            getattr(Answers.of(each.load_model(), examples, self).scores, self.metric)
            for each in (earlier, run)
        )
        return {"count": len(examples), "before": before, "after": after}

    def describe_comparison(self, figures: Mapping[str, float]) -> Iterator[str]:
        before, after = (metric(self.metric, figures[name]) for name in ("before", "after"))
        yield (
            f"On {figures['count']:,} images that neither run learned from, the figure for "
            f"{self.metric.replace('_', ' ')} was {before} and is now {after}."
        )

    # Export

    def to_calibrate(self, training: Examples) -> Examples:
        """The pictures whose values int8 must cover, and on which files are compared."""
        return training

    def probabilities(self, answers: Answers) -> Floats | None:
        """Those of the classes, from which int8 learns how much error they can bear."""
        return None

    def for_keras(self, held_out: Answers) -> Any:
        """The task with any limit that it takes from the Keras model's answers."""
        return self.task

    def for_file(self, of_keras: Any, was: Floats, now: Floats) -> Any:
        """That task, for a file whose values for the same pictures are `now`."""
        return of_keras

    def least_agreement(self, count: int) -> float:
        return MIN_AGREEMENT

    def losses(self, was: Answers, now: Answers, max_drop: float) -> list[str]:
        """Each way in which a file's held-out answers are too much worse than Keras's."""
        return []

    def part_faults(self, model: Model, pixels: Pixels) -> list[str]:
        return []

    def is_sane(self, output: Floats) -> bool:
        return bool(((output >= 0) & (output <= 1.001)).all())
