"""The one path from a picture to a model's input: `decode`, then `resize`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
