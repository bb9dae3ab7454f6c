"""Not running a network on pixels that it has just seen."""

import math
from time import monotonic
from typing import Any

import numpy as np
from PIL import Image

from edgecls.arrays import Outputs, Pixels
from edgecls.engines import Session

_SOONEST_LOOK, _LATEST_LOOK = 0.15, 5.0  # seconds
_CELL = 4  # pixels a side: enough to average out a sensor's noise, and no more
_LEAST_LEVELS, _MOST_LEVELS, _SHARE_OF_BRIGHTNESS = 2, 6, 0.08


def unless_still(infer: Session) -> Session:
    """For one region of one camera. It repeats its last outputs while no cell has changed.

    Any one cell is enough, so a small change counts. Cells are compared with those of the last
    run, not of the last frame, so a slow change adds up. A look is forced soon after a change,
    since one frame's answer may be a fluke, and then less and less often.
    """
    cells: Any = None
    outputs: Outputs = {}
    limit, due, pause = 0.0, -math.inf, 0.0

    def run(pixels: Pixels) -> Outputs:
        nonlocal cells, outputs, limit, due, pause
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        now, seen = monotonic(), np.asarray(image.reduce(_CELL)).astype(np.int16)
        moved = cells is None or np.abs(seen - cells).max() > limit
        if moved or now >= due:
            pause = _SOONEST_LOOK if moved else min(2 * pause, _LATEST_LOOK)
            cells, outputs, due = seen, infer(pixels), now + pause
            limit = min(max(_SHARE_OF_BRIGHTNESS * seen.mean(), _LEAST_LEVELS), _MOST_LEVELS)
        return outputs

    return run
