"""Reading the pictures in the background, so that labelling can start on the first few."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, count
from typing import TypeVar

import numpy as np

from edgecls.errors import EdgeclsError, PictureError
from edgecls.model import Model
from edgecls.preprocessing.decode import unreadable
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import Crop, InputSpec
from edgecls.system.parallel import core_count, ordered_map
from edgecls.system.terminal import say
from edgecls_train.labelling.embedding import Embedding, embed
from edgecls_train.labelling.features import (
    Cache,
    Features,
    Network,
    feature_network,
    identity,
    input_for,
)
from edgecls_train.labelling.pile import Picture, Pile

Made = TypeVar("Made")

_FIRST, _GROWTH = 256, 3
_BATCH, _MOST_BATCHES = 8, 8


class Reader:
    """`run` fills in the fields, which any thread may read."""

    def __init__(
        self, pile: Pile, moving: threading.Lock, model: Model | None, weights_file: str | None
    ) -> None:
        self._pile, self._moving, self._model, self._weights = pile, moving, model, weights_file
        self._changed, self._stopping = threading.Event(), False
        self._crop: Crop | None = None
        self.embedding: Embedding | None = None
        self.answers: dict[int, str | None] = {}  # the model's label for each picture
        self.errors: dict[int, str] = {}
        self.read, self.finished = 0, False
        self.failure: str | None = None

    def look_at(self, crop: Crop | None) -> None:
        if crop != self._crop or not self.read:
            self._crop, self.read, self.finished = crop, 0, False
            self._changed.set()

    def stop(self) -> None:
        self._stopping = True
        self._changed.set()

    def run(self) -> None:
        try:
            while self._changed.wait() and not self._stopping:
                self._changed.clear()
                self._read_all(self._crop)
        except EdgeclsError as error:
            self.failure = str(error)
            say(self.failure)
        except BaseException:
            self.failure = "Reading the images failed. The terminal shows why."
            raise

    def opened(self, picture: Picture, work: Callable[[str], Made]) -> Made:
        """`work` is given the file's path. If that fails, the file may just have been moved."""
        try:
            return work(f"{self._pile.folder}/{picture.path}")
        except (OSError, PictureError):
            with self._moving:
                path = f"{self._pile.folder}/{picture.path}"
            try:
                return work(path)
            except OSError as error:
                raise unreadable(path, error) from error

    @cached_property
    def _network(self) -> Network:
        return feature_network(self._weights)

    def _read_all(self, crop: Crop | None) -> None:
        """The embedding is made anew each time that the pictures read have grown a few times."""
        rows: dict[int, Features] = {}
        embedded = 0
        for is_due in chain(self._steps(crop, rows), [True]):
            if not self._goes_on(rows):
                return
            # Past half-way, the last one will come soon enough.
            has_grown = _GROWTH * max(embedded, _FIRST) <= len(rows) <= len(self._pile.pictures) / 2
            if len(rows) > embedded and (is_due or has_grown):
                self.embedding = embed(np.array([*rows]), np.array([*rows.values()]))
                embedded = len(rows)
        self.finished = self._goes_on(rows)

    def _steps(self, crop: Crop | None, rows: dict[int, Features]) -> Iterator[bool]:
        """Add to `rows` in random order, the cached ones first. True asks to show them."""
        pictures, cache = self._pile.pictures, Cache(self._pile.folder, crop, self._weights)
        order = [pictures[at] for at in np.random.default_rng(0).permutation(len(pictures))]
        known, waiting = cache.load(), []
        for some in _in_parts(order if known else [], _FIRST):
            keys = self._identities(some)
            cached = [each for each, key in keys.items() if key in known]
            waiting += [each for each, key in keys.items() if key not in known]
            rows |= {each.number: known[keys[each]] for each in cached}
            self._ask_model(cached)
            yield False
        yield True
        if uncached := waiting if known else order:
            yield from self._computing(uncached, crop, rows, cache)

    def _computing(
        self, pictures: list[Picture], crop: Crop | None, rows: dict[int, Features], cache: Cache
    ) -> Iterator[bool]:
        """Each core takes a batch of its own, since TensorFlow leaves some idle within one."""
        compute = partial(self._features_of, self._network, input_for(crop))
        workers = min(core_count(), _MOST_BATCHES)
        batches = ordered_map(compute, _in_parts(pictures, _BATCH), workers)
        unsaved: dict[Picture, tuple[str, Features]] = {}
        try:
            for done, batch in zip(count(_BATCH, _BATCH), batches):
                rows |= {picture.number: features for picture, (_, features) in batch.items()}
                unsaved |= batch
                if done % _FIRST == 0 or done >= len(pictures):
                    self._ask_model(list(unsaved))
                    cache.add(dict(unsaved.values()))
                    unsaved = {}
                yield done == _FIRST and len(rows) <= 2 * _FIRST
        finally:
            cache.add(dict(unsaved.values()))

    def _identities(self, pictures: Sequence[Picture]) -> dict[Picture, str]:
        return {each: key for each in pictures if (key := self._tried(identity, each))}

    def _features_of(
        self, network: Network, spec: InputSpec, pictures: Sequence[Picture]
    ) -> dict[Picture, tuple[str, Features]]:
        """With its identity, for each picture that can be read."""
        keys, prepare = self._identities(pictures), partial(preprocess, spec=spec)
        decoded = {p: pixels for p in keys if (pixels := self._tried(prepare, p)) is not None}
        rows = network(np.array([*decoded.values()])) if decoded else ()
        return {each: (keys[each], row) for each, row in zip(decoded, rows, strict=True)}

    def _ask_model(self, pictures: Sequence[Picture]) -> None:
        if self._model:
            unasked = [each for each in pictures if each.number not in self.answers]
            results = ordered_map(partial(self._tried, self._model.predict), unasked)
            pairs = zip(unasked, results, strict=True)
            self.answers = self.answers | {p.number: result.label for p, result in pairs if result}

    def _tried(self, work: Callable[[str], Made], picture: Picture) -> Made | None:
        try:
            return self.opened(picture, work)
        except PictureError as error:
            if picture.number not in self.errors:
                say(f"Left out: {error}")
            self.errors[picture.number] = str(error)
            return None

    def _goes_on(self, rows: dict[int, Features]) -> bool:
        self.read = len(rows) + len(self.errors)
        return not self._changed.is_set()


def _in_parts(items: list[Made], size: int) -> Iterator[list[Made]]:
    return (items[start : start + size] for start in range(0, len(items), size))
