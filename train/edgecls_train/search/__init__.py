"""`--arch auto`: the fastest network that is accurate enough. `searching` is the outline."""

from edgecls_train.search.searching import PICTURES, search

__all__ = ["PICTURES", "search"]
