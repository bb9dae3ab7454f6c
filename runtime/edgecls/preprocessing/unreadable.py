"""Going on past a picture that cannot be read."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeVar

from edgecls.errors import DataError, PictureError
from edgecls.preprocessing.decode import Source, decode
from edgecls.preprocessing.spec import UPRIGHT
from edgecls.system.parallel import ordered_map
from edgecls.system.terminal import Progress, say

MOST_UNREADABLE = 0.1

Given = TypeVar("Given")
Made = TypeVar("Made")


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A bad picture's place in a batch. Asking it for an answer raises its error."""

    error: str

    def _raise(self) -> NoReturn:
        raise PictureError(self.error)

    label = score = scores = probabilities = pixels = mse = property(_raise)

    def to_json(self, top: int = 0) -> dict[str, Any]:
        return {"error": self.error}


def or_unreadable(work: Callable[[Given], Made], picture: Given) -> Made | Unreadable:
    try:
        return work(picture)
    except PictureError as error:
        return Unreadable(str(error))


def each_picture(
    work: Callable[[Any], Made], pictures: Collection[Any], title: str, workers: int | None = None
) -> Iterator[Made | Unreadable]:
    """In order, on all cores, and with its progress shown."""
    with Progress(title, len(pictures)) as report:
        for done, made in enumerate(ordered_map(partial(or_unreadable, work), pictures, workers)):
            report(done + 1)
            yield made


def each_readable(
    work: Callable[[Any], Made], pictures: Collection[Any], title: str, workers: int | None = None
) -> Iterator[tuple[int, Made]]:
    """With its position. A few bad pictures are reported and left out, and many are an error."""
    unreadable = 0
    for position, made in enumerate(each_picture(work, pictures, title, workers)):
        if isinstance(made, Unreadable):
            say(f"Left out: {made.error}")
            unreadable += 1
        else:
            yield position, made
    check_readable(unreadable, len(pictures), "images")


def readable(pictures: Collection[Source], title: str) -> list[int]:
    """The positions of those that can be decoded. The others are reported."""
    found = each_readable(partial(decode, spec=UPRIGHT), pictures, title) if pictures else ()
    return [position for position, _ in found]


def check_readable(unreadable: int, total: int, name: str) -> None:
    """A few bad files are left out. Many would make any figure misleading."""
    if unreadable == total or unreadable > max(2, MOST_UNREADABLE * total):
        raise DataError(
            f"{unreadable} of the {total} {name} cannot be read. Fix or remove those listed above."
        )
