"""What each thing that a person can do means for the files."""

import os
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from edgecls.datasets.collection import folder_name
from edgecls.datasets.dataset import same_class
from edgecls.datasets.folders import is_class_name
from edgecls.datasets.sorting import CONFIRMED, MODEL_LABELLED, UNLABELLED, guesses_in
from edgecls.errors import OptionError
from edgecls.preprocessing.spec import WHOLE, Crop, is_crop
from edgecls_train.labelling.journal import Action, Move, destinations
from edgecls_train.labelling.pile import CHECKED, NOT, SKIPPED, Picture, Pile

MOST_CLASSES = 1000
_SMALLEST_CROP = 0.01


def name(pile: Pile, typed: str, chosen: Sequence[Picture], others: Sequence[Picture]) -> Action:
    """`others` were clicked out. If they have another label, that is taken to be right."""
    label = class_called(pile, typed)
    home = pile.home(label)
    moves = pile.moves_to(
        (each.path, f"{home}/{f'{CONFIRMED}/' if each.guess == label else ''}{each.name}")
        for each in chosen
        if each.label != label or each.by_model
    )
    marks = {each: [CHECKED] for each in chosen}
    for each in others:
        if each.label is None:
            marks[each] = [*each.marks, NOT + label]
        elif each.label != label and not each.by_model:
            marks[each] = [CHECKED]
    text = f"Labelled {_images(len(chosen))} {label}" if chosen else f"Added the class {label}"
    return _action(pile, text, moves, marks, [*pile.classes, label])


def skip(pile: Pile, chosen: Sequence[Picture]) -> Action:
    filed = (each for each in chosen if each.label or each.guess)
    moves = pile.moves_to((each.path, f"{UNLABELLED}/{each.name}") for each in filed)
    marks = {each: [SKIPPED] for each in chosen}
    return _action(pile, f"Skipped {_images(len(chosen))}", moves, marks, pile.classes)


def accept(pile: Pile, suggested: Mapping[Picture, str]) -> Action:
    if not suggested:
        raise OptionError("There are no suggestions to accept.")
    if len({*suggested.values(), *(name for name, count in pile.counts().items() if count)}) < 2:
        raise OptionError("Label images of a second class first.")
    moves = pile.moves_to(
        (each.path, f"{pile.home(label)}/{MODEL_LABELLED}/{each.name}")
        for each, label in suggested.items()
    )
    text = f"Accepted the suggestions for {_images(len(moves))}"
    return _action(pile, text, moves, {}, [*pile.classes, *suggested.values()])


def rename(pile: Pile, old: str, typed: str) -> Action:
    """To the name of another class, it is a merge. The val and test splits follow."""
    _check_known(pile, old)
    new = class_called(pile, typed, besides=old)
    if new == old:
        raise OptionError(f"It is called {old} already.")
    # Where a drive ignores the letter case, each file would find its new name taken.
    if new.lower() == old.lower() and (pile.folder / new).exists():
        raise OptionError("This drive ignores the letter case. Give it another name first.")
    is_merge = new in pile.classes
    guesses, home = guesses_in(pile.folder), pile.home(new)

    def place(inside: str) -> str:  # a guess that moved would count as a person's label
        return f"{UNLABELLED if f'{pile.home(old)}/{inside}' in guesses else home}/{inside}"

    moves = _emptying(pile, old, place)
    classes = [new if each == old else each for each in pile.classes if not is_merge or each != old]
    text = f"Merged {old} into {new}" if is_merge else f"Renamed {old} to {new}"
    return _action(pile, text, moves, {}, classes)


def remove(pile: Pile, old: str) -> Action:
    _check_known(pile, old)
    moves = _emptying(
        pile, old, lambda inside: f"{UNLABELLED}/{inside.removeprefix(f'{MODEL_LABELLED}/')}"
    )
    marks: dict[Picture, list[str]] = {each: [] for each in pile.pictures if each.label == old}
    classes = [each for each in pile.classes if each != old]
    return _action(pile, f"Removed the class {old}", moves, marks, classes)


def clear(pile: Pile) -> Action:
    """For folders that are days or cameras, and not classes. Each goes whole into `UNLABELLED`."""
    filed = [each for each in pile.pictures if each.label or each.guess]
    inside = (
        f"{pile.home(n)}/{f}" for n in pile.classes for f in _files_in(pile.folder / pile.home(n))
    )
    moves = pile.moves_to((path, f"{UNLABELLED}/{path}") for path in inside)
    return _action(pile, "Removed every class", moves, {each: [] for each in filed}, [])


def set_crop(pile: Pile, crop: Crop | None) -> Action:
    if crop and not (is_crop(crop) and min(crop[2:]) >= _SMALLEST_CROP):
        raise OptionError("Draw a larger crop, within the image.")
    text = "Removed the crop" if crop in (None, WHOLE) else "Set the crop"
    return Action(text, settings={"crop": (pile.crop, crop or WHOLE)})


def class_called(pile: Pile, typed: str, besides: str | None = None) -> str:
    """The class that a person means, which may be a new one."""
    if typed in pile.classes:
        return typed
    label = unicodedata.normalize("NFC", typed.strip())
    if (known := same_class(label, [n for n in pile.classes if n != besides])) in pile.classes:
        return known
    if folder_name(label) != label:
        raise OptionError(
            "A class is a folder, so its name needs 1 to 200 bytes, no / \\ or :, and no dot first."
        )
    if not is_class_name(label) or (pile.folder / label).is_file():
        raise OptionError(f"The name {label} has another use in this folder. Choose another.")
    if len(pile.classes) >= MOST_CLASSES and not besides:
        raise OptionError(f"The limit is {MOST_CLASSES:,} classes.")
    return label


def could_be_class(name: str) -> bool:
    return folder_name(name) == name and is_class_name(name)


def _check_known(pile: Pile, label: str) -> None:
    if label not in pile.classes:
        raise OptionError(f"There is no class called {label}.")


def _emptying(pile: Pile, label: str, place: Callable[[str], str]) -> list[Move]:
    """Notes and hidden files go too, or they would keep an empty class folder there."""
    wanted = []
    for home in pile.homes_in_every_split(label):
        old, split = pile.relative(home), pile.relative(home.parent)
        prefix = "" if split == "." else f"{split}/"
        wanted += [(f"{old}/{inside}", prefix + place(inside)) for inside in _files_in(home)]
    return pile.moves_to(wanted)


def _files_in(home: Path) -> list[str]:
    start, found = len(str(home)) + 1, list[str]()
    for top, folders, names in os.walk(home):
        if links := [p for p in (home, *(Path(top, name) for name in folders)) if p.is_symlink()]:
            raise OptionError(f"{links[0]} is a link to a folder. Change it in a file manager.")
        found += (f"{top}/{name}" for name in names)
    return sorted(path[start:].replace(os.sep, "/") for path in found)


def _action(
    pile: Pile,
    text: str,
    moves: list[Move],
    marks: Mapping[Picture, list[str]],
    classes: Sequence[str],
) -> Action:
    places, classes = destinations(moves), [*dict.fromkeys(classes)]
    return Action(
        text,
        moves,
        {places.get(each.path, each.path): ([*each.marks], now) for each, now in marks.items()},
        {"classes": (pile.classes, classes)},
    )


def _images(count: int) -> str:
    return "1 image" if count == 1 else f"{count:,} images"
