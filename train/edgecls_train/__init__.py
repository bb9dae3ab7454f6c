"""Training: from a data set to a run folder. `training.train` is the outline."""

import lazy_loader

from edgecls.errors import require_extra

require_extra("train", "Labelling, training or exporting", "tensorflow", "matplotlib", "jinja2")

# Imported on first use, so that `label` does not wait for TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
