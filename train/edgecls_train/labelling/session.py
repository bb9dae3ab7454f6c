"""What the page shows, and what it asks to be done. Any number of threads may call a session."""

import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from edgecls.arrays import Indices
from edgecls.datasets.dataset import same_class
from edgecls.errors import EdgeclsError, OptionError
from edgecls.model import Model
from edgecls.preprocessing.decode import encode
from edgecls.preprocessing.resize import view
from edgecls.preprocessing.spec import WHOLE, Crop
from edgecls.scene import outline
from edgecls.system.terminal import say
from edgecls_train.labelling import actions, review
from edgecls_train.labelling.embedding import GROUP, Embedding
from edgecls_train.labelling.features import input_for
from edgecls_train.labelling.journal import Action
from edgecls_train.labelling.pile import NOT, SKIPPED, Picture, Pile
from edgecls_train.labelling.reader import Reader
from edgecls_train.labelling.suggestions import NONE, Known, Suggestions, next_group, suggest

Record = dict[str, Any]

_GROUPS_FOR_AN_ESTIMATE = 4
_GOOD_ENOUGH = 0.98


class OutOfDateError(EdgeclsError):
    """The page acted on what it showed before another action."""


@dataclass(frozen=True)
class Request:
    """An action, as the page sends it. `pictures` and `others` hold pictures' numbers."""

    action: str
    version: str
    pictures: list[int]
    others: list[int]
    label: str
    new_label: str
    crop: Crop | None


@dataclass(frozen=True)
class _Learned:
    embedding: Embedding
    classes: list[str]
    known: Known
    suggestions: Suggestions

    def rows_of(self, pictures: Sequence[Picture]) -> Indices:
        return np.flatnonzero(np.isin(self.embedding.numbers, [each.number for each in pictures]))


class Session:
    def __init__(self, pile: Pile, model: Model | None, weights_file: str | None) -> None:
        self._pile, self._model, self._lock = pile, model, threading.Lock()
        self._reader = Reader(pile, self._lock, model, weights_file)
        self._version, self._message = secrets.token_hex(8), ""
        self._learned: _Learned | None = None
        self._doubts: list[review.Doubt] = []
        self._doubted: tuple[Embedding | None, bool] = None, False

    @contextmanager
    def reading(self) -> Iterator[None]:
        thread = threading.Thread(target=self._reader.run)
        self._reader.look_at(self._crop)
        thread.start()
        try:
            yield
        finally:
            self._reader.stop()
            while thread.is_alive():  # Python would crash if it ended while TensorFlow loads
                with suppress(KeyboardInterrupt):
                    thread.join(1)
                    if thread.is_alive():
                        say("Stopping. This takes a few seconds.")
                        thread.join()

    def state(self) -> Record:
        with self._lock:
            pile, reader = self._pile, self._reader
            finished, learned = reader.finished, self._learn()
            doubts = list(review.open_doubts(self._review(learned, finished))) if learned else []
            counts = dict.fromkeys(self._classes, 0) | pile.counts()
            waiting = sum(p.is_waiting and p.number not in reader.errors for p in pile.pictures)
            return {
                "version": self._version,
                "folder": pile.root.name,
                "total": sum(not each.gone for each in pile.pictures),
                "read": reader.read,
                "finished": finished,
                "failure": reader.failure,
                "unreadable": len(reader.errors),
                "classes": [{"name": name, "count": count} for name, count in counts.items()],
                "waiting": waiting,
                "skipped": sum(p.label is None and SKIPPED in p.marks for p in pile.pictures),
                "model_labelled": sum(each.by_model for each in pile.pictures),
                "to_review": sum(len(doubt.pictures) for doubt in doubts),
                **self._estimate(learned, finished),
                "crop": self._crop,
                "message": self._message,
                "undo": pile.history[-1].text if pile.history else None,
                "review": _reviewed(doubts[0]) if doubts else None,
                "group": learned and self._group(learned),
            }

    def page_of(self, label: str | None, start: int) -> Record:
        """Of one class, with the model-labelled first; or of the skipped pictures."""
        with self._lock:
            own = [p for p in self._pile.pictures if p.label == label]
            own = [p for p in own if label or SKIPPED in p.marks]
            own.sort(key=lambda each: not each.by_model)
            start = max(0, min(start, (len(own) - 1) // GROUP * GROUP))
            shown = [*map(_described, own[start : start + GROUP])]
            about = {"start": start, "count": len(own), "version": self._version}
            return {"kind": "browse", "suggestion": label, "pictures": shown, **about}

    def jpeg(self, number: int, longest: int, whole: bool) -> bytes:
        spec = input_for(None if whole else self._crop)
        if not (pictures := self._pictures([number])):
            raise OptionError("That image has been moved away.")
        (picture,) = pictures
        return encode(
            self._reader.opened(picture, partial(view, spec=spec, longest=longest)), "JPEG"
        )

    def act(self, request: Request) -> None:
        with self._lock:
            if request.version != self._version:
                raise OutOfDateError("The labels had changed in another tab, so nothing was done.")
            if request.action == "undo":
                if not self._pile.history:
                    raise OptionError("There is nothing to undo.")
                self._message = f"Undone: {self._pile.undo().text}"
            else:
                try:
                    self._pile.do(action := self._action(request))
                except FileNotFoundError:
                    self._pile.forget_missing()
                    self._learned = None
                    self._pile.do(action := self._action(request))
                self._message = action.text
            self._version, self._learned = secrets.token_hex(8), None
            if request.action in ("rename", "undo"):
                self._doubted = None, False
            self._reader.look_at(self._crop)

    @property
    def _crop(self) -> Crop | None:
        crop = self._pile.crop or (outline(self._model) if self._model else WHOLE)
        return None if crop == WHOLE else crop

    @property
    def _classes(self) -> list[str]:
        """A model's are offered too, where they could be folders."""
        own = self._pile.classes
        offered = (same_class(name, own) for name in (self._model.labels if self._model else ()))
        return [*own, *(n for n in offered if n not in own and actions.could_be_class(n))]

    def _pictures(self, numbers: Sequence[int]) -> list[Picture]:
        if not all(0 <= number < len(self._pile.pictures) for number in numbers):
            raise OptionError("There is no image with that number.")
        pictures = (self._pile.pictures[number] for number in dict.fromkeys(numbers))
        return [each for each in pictures if not each.gone]

    def _action(self, request: Request) -> Action:
        pile, chosen = self._pile, self._pictures(request.pictures)
        match request.action:
            case "name":
                others = [each for each in self._pictures(request.others) if each not in chosen]
                action = actions.name(pile, request.label, chosen, others)
                return replace(action, outcomes=self._outcomes(request.label, chosen, others))
            case "skip":
                return actions.skip(pile, chosen)
            case "accept":
                return actions.accept(pile, self._suggested())
            case "rename":
                return actions.rename(pile, request.label, request.new_label)
            case "remove":
                return actions.remove(pile, request.label)
            case "clear":
                return actions.clear(pile)
            case "crop":
                return actions.set_crop(pile, request.crop)
        raise OptionError(f"Unknown action {request.action!r}.")

    def _outcomes(self, typed: str, chosen: list[Picture], others: list[Picture]) -> list[Any]:
        if not (learned := self._learn()):
            return []
        label, classes = actions.class_called(self._pile, typed), learned.classes
        number = classes.index(label) if label in classes else len(classes)
        return learned.suggestions.outcomes(number, *map(learned.rows_of, (chosen, others)))

    def _suggested(self) -> dict[Picture, str]:
        if not self._reader.finished or not (learned := self._learn()):
            raise OptionError("Wait until every image has been read.")
        pairs = zip(learned.embedding.numbers, learned.suggestions.classes.tolist(), strict=True)
        return {self._pile.pictures[n]: learned.classes[at] for n, at in pairs if at != NONE}

    def _learn(self) -> _Learned | None:
        embedding = self._reader.embedding
        if embedding and not (self._learned and self._learned.embedding is embedding):
            classes = self._classes
            known = _known(embedding, self._pile.pictures, classes, self._reader.answers)
            outcomes = [each for action in self._pile.history for each in action.outcomes]
            suggestions = suggest(embedding, known, len(classes), outcomes)
            self._learned = _Learned(embedding, classes, known, suggestions)
        return self._learned

    def _review(self, learned: _Learned, finished: bool) -> list[review.Doubt]:
        """Labels are judged by their neighbours only once all of those are there."""
        if self._doubted[0] is not learned.embedding or self._doubted[1] != finished:
            pictures, labels = self._pile.pictures, learned.known.labels
            own = review.of_labels(learned.embedding, pictures, labels) if finished else []
            self._doubts = own + review.of_model(self._reader.answers, pictures, learned.classes)
            self._doubted = learned.embedding, finished
        return self._doubts

    def _estimate(self, learned: _Learned | None, finished: bool) -> Record:
        """Of the share of the suggestions that are right, from how the last ones fared."""
        groups = sum(bool(action.outcomes) for action in self._pile.history)
        if not (learned and learned.known.waiting.any() and groups >= _GROUPS_FOR_AN_ESTIMATE):
            return {"estimate": None, "may_stop": False}
        right = 1 - float(learned.suggestions.doubts[learned.known.waiting].mean())
        several = len(set(learned.known.labels.tolist()) - {NONE}) > 1
        return {"estimate": right, "may_stop": finished and several and right >= _GOOD_ENOUGH}

    def _group(self, learned: _Learned) -> Record | None:
        if not learned.known.waiting.any():
            return None
        rows = next_group(learned.embedding, learned.known, learned.suggestions)
        suggested, doubts = learned.suggestions.classes[rows], learned.suggestions.doubts[rows]
        votes = np.bincount(suggested + 1, 1 - doubts)[1:] / len(rows)
        ranked = [learned.classes[at] for at in np.argsort(-votes, kind="stable") if votes[at] > 0]
        pictures = self._pictures(learned.embedding.numbers[rows].tolist())
        return {
            "kind": "unlabelled",
            "suggestion": ranked[0] if ranked and votes.max() >= 0.3 else None,
            "pictures": [*map(_described, pictures)],
        }


def _known(
    embedding: Embedding,
    pictures: Sequence[Picture],
    classes: Sequence[str],
    answers: dict[int, str | None],
) -> Known:
    own = [pictures[number] for number in embedding.numbers.tolist()]
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    spelled = {name: name and same_class(name, classes) for name in set(answers.values())}
    guesses = [each.guess or spelled.get(answers.get(each.number)) for each in own]
    denied = [
        (row, numbers[mark.removeprefix(NOT)])
        for row, each in enumerate(own)
        if each.marks and each.label is None
        for mark in each.marks
        if mark.startswith(NOT) and mark.removeprefix(NOT) in numbers
    ]
    return Known(
        labels=np.array([NONE if p.by_model else numbers.get(p.label, NONE) for p in own]),
        guesses=np.array([numbers.get(name, NONE) for name in guesses]),
        waiting=np.array([each.is_waiting for each in own]),
        unfamiliar=np.array([answers.get(each.number, "") is None for each in own]),
        denied=np.array(denied, np.intp).reshape(-1, 2),
    )


def _reviewed(doubt: review.Doubt) -> Record:
    about = {"kind": doubt.kind, "label": doubt.label, "rival": doubt.rival}
    return about | {"suggestion": doubt.suggestion, "pictures": [*map(_described, doubt.pictures)]}


def _described(picture: Picture) -> Record:
    about = {"number": picture.number, "name": picture.name}
    return about | {"label": picture.label, "model_labelled": picture.by_model}
