"""The HTTP service. `app` has the routes, `access` decides who may call them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
