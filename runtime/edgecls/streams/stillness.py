"""Not running a network on pixels that it has just seen."""

import math
from time import monotonic
from typing import Any

import numpy as np
from PIL import Image

from edgecls.arrays import Outputs, Pixels
from edgecls.engines import Session

FORCED_LOOK_SECONDS = 5.0
_CELL = 4  # pixels a side: enough to average out a sensor's noise, and no more
_LEAST_LEVELS, _MOST_LEVELS, _SHARE_OF_BRIGHTNESS = 2, 6, 0.08


def unless_still(infer: Session) -> Session:
    """For one region of one camera. It repeats its last outputs while no cell has changed.

    Any one cell is enough, so a small change counts. Cells are compared with those of the last
    run, not of the last frame, so a slow change adds up.
    """
    cells: Any = None
    outputs: Outputs = {}
    limit, due = 0.0, -math.inf

    def run(pixels: Pixels) -> Outputs:
        nonlocal cells, outputs, limit, due
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        now, seen = monotonic(), np.asarray(image.reduce(_CELL)).astype(np.int16)
        if now >= due or np.abs(seen - cells).max() > limit:
            cells, outputs, due = seen, infer(pixels), now + FORCED_LOOK_SECONDS
            limit = min(max(_SHARE_OF_BRIGHTNESS * seen.mean(), _LEAST_LEVELS), _MOST_LEVELS)
        return outputs

    return run
