"""The pictures of a folder that is being sorted. A picture's label is the folder that it is in."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from edgecls.datasets.dataset import Wanted, same_class
from edgecls.datasets.folders import class_name, entries, find_pictures, split_folders
from edgecls.datasets.sorting import (
    CROP_FILE,
    UNLABELLED,
    WORKSPACE,
    guesses_in,
    is_accepted,
    is_being_sorted,
    means_no_class,
)
from edgecls.datasets.tables.reader import read_table_folder
from edgecls.errors import DataError
from edgecls.preprocessing.spec import WHOLE, Crop
from edgecls.system.files import write_file
from edgecls_train.labelling.journal import Action, Journal, Move, destinations
from edgecls_train.run.locks import exclusive

MOST_PICTURES = 50_000
# Marks. A person has seen it in its class; has set it aside; has said that it is not of a class.
CHECKED, SKIPPED, NOT = "checked", "skipped", "not "


@dataclass(slots=True, eq=False)
class Picture:
    number: int
    path: str  # from the folder that holds the classes
    marks: Sequence[str] = ()
    label: str | None = None
    by_model: bool = False  # its label is a suggestion that was accepted unseen
    guess: str | None = None  # of the model that saved it, while nobody has looked
    gone: bool = False  # it was moved or removed by other means

    @property
    def is_waiting(self) -> bool:
        return self.label is None and SKIPPED not in self.marks and not self.gone

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Pile:
    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.history: list[Action] = []  # those that were not undone
        self.settings: dict[str, Any] = {"classes": [], "crop": None}
        self._journal = Journal(folder / WORKSPACE / "journal.jsonl", folder, root)
        self._marks: dict[str, list[str]] = {}
        for action in self._journal.read():
            self._note(action)
        self._write_crop()

        homes = [each.name for each in entries(folder)[1] if not means_no_class(each.name)]
        self._homes = {class_name(home): home for home in homes}
        self.settings["classes"] = [*dict.fromkeys([*self.classes, *self._homes])]
        start = len(str(folder).rstrip(os.sep)) + 1
        paths = [str(path)[start:].replace(os.sep, "/") for path in find_pictures(folder)]
        paths += [self.relative(path) for path in entries(root)[0]] if root != folder else []
        if not 0 < len(paths) <= MOST_PICTURES:
            raise DataError(f"{root} holds {len(paths):,} images. Give 1 to {MOST_PICTURES:,}.")
        self.pictures = [Picture(number, path) for number, path in enumerate(paths)]
        self._by_path = {picture.path: picture for picture in self.pictures}
        self._describe(self.pictures)

    @property
    def classes(self) -> list[str]:
        """In a lasting order, since their keys go by it. Some may have no pictures yet."""
        return self.settings["classes"]

    @property
    def crop(self) -> Crop | None:
        return self.settings["crop"] and tuple(self.settings["crop"])

    def counts(self) -> dict[str, int]:
        counts = Counter(picture.label for picture in self.pictures)
        return {name: counts[name] for name in self.classes}

    def home(self, label: str) -> str:
        """A class's folder, as it is spelled on disk."""
        return self._homes.get(label, label)

    def homes_in_every_split(self, label: str) -> Iterator[Path]:
        for split in {self.folder, *split_folders(self.root).values()}:
            for home in entries(split)[1]:
                if same_class(class_name(home.name), self.classes) == label:
                    yield home

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.folder).replace(os.sep, "/")

    def moves_to(self, wanted: Iterable[Move]) -> list[Move]:
        """Where a name is taken, the file keeps it, in a numbered folder there."""
        moves, taken = list[Move](), set[str]()

        def is_free(path: str) -> bool:  # some drives ignore the letter case
            return path.lower() not in taken and not os.path.lexists(f"{self.folder}/{path}")

        for old, new in wanted:
            if old != new:
                home, _, name = new.rpartition("/")
                others = (f"{home or UNLABELLED}/{number}/{name}" for number in count(2))
                moves.append((old, new := new if is_free(new) else next(filter(is_free, others))))
                taken.add(new.lower())
        return moves

    def do(self, action: Action) -> None:
        self._journal.carry_out(action)
        self._note(action)
        moved = [(self._by_path.pop(old), new) for old, new in action.moves if old in self._by_path]
        for picture, new in moved:
            picture.path, self._by_path[new] = new, picture
        changed = {*action.marks, *(new for _, new in moved)}
        self._describe(self._by_path[path] for path in changed if path in self._by_path)
        if "crop" in action.settings:
            self._write_crop()

    def forget_missing(self) -> None:
        for each in self.pictures:
            if not each.gone and not os.path.lexists(f"{self.folder}/{each.path}"):
                del self._by_path[each.path]
                each.label, each.guess, each.marks, each.by_model = None, None, (), False
                each.gone = True

    def undo(self) -> Action:
        """Files that have since been removed or moved by other means are left alone."""
        last = self.history[-1]
        there = (move for move in last.moves if os.path.lexists(f"{self.folder}/{move[1]}"))
        moves = self.moves_to(move[::-1] for move in there)
        places = destinations(moves)
        marks = {places.get(path, path): change[::-1] for path, change in last.marks.items()}
        settings = {name: change[::-1] for name, change in last.settings.items()}
        if "classes" in settings:  # folders that were made by other means stay classes
            now, before = settings["classes"]
            others = [name for name in self.classes if name not in {*now, *before}]
            settings["classes"] = self.classes, [*before, *others]
        self.do(Action(last.text, moves, marks, settings, undoes=True))
        return last

    def _note(self, action: Action) -> None:
        if action.undoes:
            del self.history[-1:]
        else:
            self.history.append(action)
        marks = self._marks
        marks |= {new: marks.pop(old, []) for old, new in action.moves}
        marks |= {path: now for path, (_, now) in action.marks.items()}
        self.settings |= {name: now for name, (_, now) in action.settings.items()}

    def _describe(self, pictures: Iterable[Picture]) -> None:
        known, spelled = {name: name for name in self.classes}, cache(class_name)
        guesses = guesses_in(self.folder)
        for picture in pictures:
            parts = picture.path.split("/")
            label = known.get(spelled(parts[0])) if parts[1:] else None
            picture.marks = self._marks.get(picture.path, ())
            picture.by_model = label is not None and is_accepted(parts)
            picture.label, picture.guess = (
                (None, label) if picture.path in guesses else (label, None)
            )

    def _write_crop(self) -> None:
        path = self.folder / WORKSPACE / CROP_FILE
        if self.crop not in (None, WHOLE):
            write_file(path, ",".join(map(str, self.settings["crop"])))
        else:
            path.unlink(missing_ok=True)


@contextmanager
def open_pile(data: Path) -> Iterator[Pile]:
    root = data.resolve()
    folder = split_folders(root).get("train", root)
    if not any(root.glob("[!.]*")):
        raise DataError(f"{data} holds 0 images.")
    if not is_being_sorted(folder) and _is_labelled_by_a_table(root):
        raise DataError(
            f"A table gives the labels in {data}, and moving the images would break it. "
            "Edit the table, or move it away to sort the images into class folders."
        )
    with exclusive(folder / WORKSPACE, "labelling"):
        yield Pile(root, folder)


def _is_labelled_by_a_table(root: Path) -> bool:
    with suppress(DataError):
        return bool((dataset := read_table_folder(root, Wanted())) and dataset.labels)
    return False
