"""One quick look at every picture of a data set."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecls import jpeg
from edgecls.checking.likeness import THUMBNAIL
from edgecls.datasets import Dataset
from edgecls.datasets.archives import as_user_knows
from edgecls.datasets.dataset import Indices, check_readable
from edgecls.errors import PictureError
from edgecls.manifest import InputSpec
from edgecls.parallel import ordered_map
from edgecls.pictures import Pixels, Source, decode, read_bytes, unreadable
from edgecls.preprocessing import resize

_GLANCE = InputSpec(THUMBNAIL, THUMBNAIL, 1)
_SMALLEST_PHOTO = 64  # smaller pictures, such as digits, look alike without being copies

_Glimpse = tuple[bytes, bytes | None] | PictureError  # a digest, and a photo's thumbnail


@dataclass(frozen=True)
class Survey:
    """Positions count through all the splits, in their order. Without a label, a target is −1."""

    dataset: Dataset
    errors: dict[int, str]
    copies: Indices  # for each picture, the position of the first that is exactly the same
    thumbnails: Pixels  # a flat row for each picture, of zeros unless it is a photo
    digest: str  # of every picture and label

    @cached_property
    def splits(self) -> NDArray[np.str_]:
        return np.repeat(list(self.dataset.splits), [*map(len, self.dataset.splits.values())])

    @cached_property
    def targets(self) -> Indices:
        return _targets(self.dataset)

    @cached_property
    def readable(self) -> NDArray[np.bool_]:
        return ~np.isin(np.arange(len(self.copies)), list(self.errors))

    def readable_part(self) -> Dataset:
        """The data without its unreadable pictures. Many of those in any split are an error."""
        splits = {}
        for name, split in self.dataset.splits.items():
            kept = np.flatnonzero(self.readable[self.splits == name])
            check_readable(len(split) - len(kept), len(split), f"pictures ({name})")
            splits[name] = split.take(kept)
        return replace(self.dataset, splits=splits)

    def name(self, position: int) -> str:
        """A file's path, or a row of an array as in `train[7]`."""
        for name, split in self.dataset.splits.items():
            if position < len(split):
                picture = split.pictures[position]
                return (
                    as_user_knows(picture) if isinstance(picture, Path) else f"{name}[{position}]"
                )
            position -= len(split)
        raise IndexError(position)


def survey(dataset: Dataset, report: Callable[[int], None] = lambda done: None) -> Survey:
    count = sum(map(len, dataset.splits.values()))
    thumbnails = np.zeros((count, THUMBNAIL**2), np.uint8)
    errors, first, copies = {}, dict[bytes, int](), np.arange(count)
    whole = hashlib.sha256(ascii(dataset.labels).encode() + _targets(dataset).tobytes())
    glimpses = (ordered_map(_glance, split.pictures) for split in dataset.splits.values())
    for position, glimpse in enumerate(chain.from_iterable(glimpses)):
        report(position + 1)
        if isinstance(glimpse, PictureError):
            errors[position] = as_user_knows(glimpse)
            continue
        digest, thumbnail = glimpse
        whole.update(digest)
        copies[position] = first.setdefault(digest, position)
        if thumbnail:
            thumbnails[position] = np.frombuffer(thumbnail, np.uint8)
    return Survey(dataset, errors, copies, thumbnails, whole.hexdigest())


def _glance(source: Source) -> _Glimpse:
    try:
        content = source if isinstance(source, np.ndarray) else read_bytes(source)
        decoded = decode(content, _GLANCE)
    except (OSError, PictureError) as error:
        return unreadable(source, error.__cause__ or error)
    # A JPEG is decoded small and grey, so its pixels would not tell it from every other.
    if isinstance(content, bytes) and content.startswith(jpeg.START):
        identity, size = content, (jpeg.read_header(content) or decoded.pixels.shape)[:2]
    else:
        identity, size = decoded.pixels.tobytes(), decoded.pixels.shape[:2]
    thumbnail = resize(decoded, _GLANCE).tobytes() if min(size) >= _SMALLEST_PHOTO else None
    return hashlib.sha256(identity).digest(), thumbnail


def _targets(dataset: Dataset) -> Indices:
    splits = dataset.splits.values()
    return np.concatenate([np.full(len(s), -1) if s.targets is None else s.targets for s in splits])
