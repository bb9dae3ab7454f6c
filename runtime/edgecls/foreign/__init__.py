"""Classifiers that other tools wrote. `adopting` gives one a manifest, and a session like ours."""

from edgecls.foreign.adopting import adopt

__all__ = ["adopt"]
