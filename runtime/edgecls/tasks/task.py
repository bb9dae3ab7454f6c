"""What every task provides, so that no other code has to ask what kind of model it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from edgecls.arrays import Indices, Outputs, Pixels
from edgecls.errors import OptionError

if TYPE_CHECKING:
    from PIL.Image import Image

    from edgecls.datasets import Dataset, Split
    from edgecls.preprocessing.decode import Source
    from edgecls.preprocessing.spec import InputSpec

SCORES = "scores"


class Networks(Protocol):
    """A loaded model, as a task sees it."""

    infer: Callable[[Pixels], Outputs]

    def look(self, source: "Source") -> tuple[Outputs, Pixels]: ...


class Exam(NamedTuple):
    """What `Task.evaluate` is given."""

    dataset: "Dataset"
    spec: "InputSpec"
    model: Networks
    # A function's value for each readable picture, and those pictures' positions.
    for_each: Callable[[Callable[["Source"], Any], "Split"], tuple[list[Any], Indices]]
    normal: str | None
    noise: float


@dataclass(frozen=True, eq=False, repr=False)
class Task(ABC):
    """A subclass's own fields are its section of the manifest.

    Its results have `label`, `reason`, `guess`, `score`, `error` (None), and `to_json`, `text` and
    `cells`, which each take the number of labels to list.
    """

    labels: list[str]  # of the classes that its scores stand for, if they do

    name: ClassVar[str]
    noun: ClassVar[str]
    options: ClassVar[tuple[str, ...]]  # the flags and commands that it takes, and not every task
    scores_classes: ClassVar[bool] = False  # which is what standard TFLite metadata can describe
    tells_a_state: ClassVar[bool] = True  # so that, by default, a new label must last a while
    without_network: ClassVar[str]  # what to do if a file lacks an attached network

    @property
    def outputs(self) -> tuple[str, ...]:
        """Those of the network that `answer` reads."""
        return (SCORES,)

    @property
    def answers(self) -> list[str]:
        """Every label that a result can have."""
        return self.labels

    def accept(self, **given: object) -> None:
        """Refuse the options that were given and do not apply."""
        for name, value in given.items():
            if value is not None and name not in self.options:
                raise OptionError(f"--{name.replace('_', '-')} is not for {self.noun}.")

    def accept_command(self, name: str) -> None:
        if name not in self.options:
            raise OptionError(f"{name} is not for {self.noun}. Train with --arch conv-autoencoder.")

    @abstractmethod
    def reason_to_save(self, result: Any, min_score: float) -> str | None:
        """Why a person should look at the picture that gave `result`, if there is a reason."""

    def passes_on(self, outputs: Outputs) -> bool:
        """Whether a quick network's outputs leave the picture to the main network."""
        return True

    @abstractmethod
    def answer(
        self,
        outputs: Outputs,
        pixels: Pixels,
        min_score: float = 0.0,
        spec: "InputSpec | None" = None,
    ) -> Any:
        """The one place that decides which label a picture gets, if any.

        `spec` says which part of the picture `pixels` are, if not all of it.
        """

    @abstractmethod
    def smoothed(self, recent: Sequence[Any], min_score: float) -> Any:
        """One result for the last few frames, newest last."""

    def overlay(self, result: Any, side: int) -> "Image | None":
        """A square layer to stretch over the whole picture, if a result has places to show."""
        return None

    @abstractmethod
    def columns(self, top: int) -> list[str]:
        """The keys of a result's `cells`, for CSV."""

    @abstractmethod
    def evaluate(self, exam: Exam) -> Any:
        """How the model did: an object with `to_json`, `table` and `lines`."""

    @abstractmethod
    def difference(self, ours: Outputs, theirs: Outputs) -> float:
        """Between two machines' outputs for the same pixels, on the scale of a probability."""
