"""Cameras, streams and videos: `sources` opens one, `stream` reads it, `watcher` labels it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
