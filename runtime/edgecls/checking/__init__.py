"""Finding what is wrong with a data set before it is trained on."""

from edgecls.checking.findings import Findings, check
from edgecls.checking.survey import Survey, survey

__all__ = ["Findings", "Survey", "check", "survey"]
