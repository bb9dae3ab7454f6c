"""`--arch auto`: the fastest network that is accurate enough. `rounds` is the outline."""

from edgecls_train.search.rounds import PICTURES, search

__all__ = ["PICTURES", "search"]
