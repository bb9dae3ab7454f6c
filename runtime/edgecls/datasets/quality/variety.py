"""Keeping only those frames of a camera or a video that show something new."""

from dataclasses import replace

import numpy as np

from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec

REMEMBERED = 200
_SIDE = 16
_LEAST_LEVELS, _MOST_LEVELS, _SHARE_OF_BRIGHTNESS = 4, 20, 0.2
_WHOLE = InputSpec(_SIDE, _SIDE, 3)


class Variety:
    """A frame is new if, for each of the last that were, some cell of a coarse grid differs.

    One cell is enough, since a fixed camera's classes may differ in a small part of the view.
    """

    def __init__(self) -> None:
        self._kept = np.empty((0, _SIDE * _SIDE * 3), np.int16)

    def admits(self, picture: Source, view: InputSpec = _WHOLE) -> bool:
        """Whether the part that `view` takes is new. From now on, it is not."""
        cells = preprocess(picture, replace(view, height=_SIDE, width=_SIDE, channels=3)).ravel()
        limit = np.clip(_SHARE_OF_BRIGHTNESS * cells.mean(), _LEAST_LEVELS, _MOST_LEVELS)
        if is_new := bool((np.abs(self._kept - cells).max(axis=1) > limit).all()):
            self._kept = np.vstack([self._kept[1 - REMEMBERED :], cells])
        return is_new
