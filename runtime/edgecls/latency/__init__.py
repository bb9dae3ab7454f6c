"""Timing models from photo to label, and gating on the result."""

from edgecls.latency.comparison import Comparison, compare
from edgecls.latency.photos import read_photos
from edgecls.latency.timing import STAGES, Timing, bench

__all__ = ["STAGES", "Comparison", "Timing", "bench", "compare", "read_photos"]
