"""The kinds of array that pass between the parts of edgecls."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]  # height × width × 1 or 3, perhaps after a batch axis
Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.intp]
Array: TypeAlias = NDArray[Any]
Outputs: TypeAlias = dict[str, Floats]  # a network's, by name
