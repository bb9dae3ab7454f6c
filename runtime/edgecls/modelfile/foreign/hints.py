"""What has to be known of another tool's model, by the user's flags or by the file itself."""

from collections.abc import Sequence
from typing import NamedTuple

from edgecls.arrays import Floats


class Hints(NamedTuple):
    labels: Sequence[str] | None = None
    normalize: str | None = None
    bgr: bool = False
    size: int | Sequence[int] | None = None  # a side, or the width and height
    center_crop: float | None = None
    mean_and_deviation: tuple[Floats, Floats] | None = None  # of pixels from 0 to 255

    def over(self, others: "Hints") -> "Hints":
        """These, with the gaps filled from `others`."""
        return others._replace(
            **{n: v for n, v in self._asdict().items() if v is not None and v is not False}
        )
