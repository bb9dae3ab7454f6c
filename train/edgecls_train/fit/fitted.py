"""What fitting gives, whether by a search or from scratch."""

from dataclasses import dataclass, field

from edgecls_devices import Estimate
from edgecls_train.backend import keras
from edgecls_train.data.problem import Problem
from edgecls_train.fit.loop import History
from edgecls_train.fit.recipe import Recipe
from edgecls_train.rejection import Rehearsal
from edgecls_train.tasks import Answers


@dataclass(frozen=True)
class Quick:
    """A classifier that answers the pictures that it is sure of, and passes the others on."""

    model: keras.Model
    architecture: str
    problem: Problem
    pass_on_below: float
    rehearsals: list[Rehearsal]
    passed_on: float  # the share of the held-out pictures
    worst: Estimate  # of the time for one of those


@dataclass(frozen=True)
class Fitted:
    """A problem's solution. There is no recipe or history where only a linear head was fitted."""

    model: keras.Model
    architecture: str
    normalization: str
    problem: Problem
    recipe: Recipe | None
    history: History
    estimate: Estimate  # of the mean time from photo to label
    device: str
    held_out: Answers | None = None  # the search's, for far more pictures than validation has
    consensus: Answers | None = None  # for the same pictures, by the search's best networks
    rehearsals: list[Rehearsal] = field(default_factory=list)
    quick: Quick | None = None
    defects: dict[str, Answers] = field(default_factory=dict)  # a detector's scores for some
