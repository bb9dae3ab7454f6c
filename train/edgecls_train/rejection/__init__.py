"""Noticing a picture that is unlike the training pictures. `threshold` is the outline."""

from edgecls_train.rejection.detector import Detector
from edgecls_train.rejection.threshold import LIMIT, QUICK_LIMIT, Rehearsal, fit_rejection

__all__ = ["LIMIT", "QUICK_LIMIT", "Detector", "Rehearsal", "fit_rejection"]
