"""The runtime: from a picture to a label, without TensorFlow.

A picture's path is `preprocessing.decode`, `preprocessing.resize`, `model`, then one of `tasks`.
"""

import lazy_loader

__version__ = "0.3.0"

# The names in `__init__.pyi` are imported on first use, so that `--help` does not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
