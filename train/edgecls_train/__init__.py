"""Training: from a data set to a run folder. `training.train` is the outline."""

from edgecls.errors import require_extra

require_extra("train", "Training or exporting", "tensorflow", "matplotlib", "jinja2")

from edgecls_train.run.folders import unused_run_folder  # noqa: E402
from edgecls_train.run.record import Run, open_run  # noqa: E402
from edgecls_train.settings import Settings  # noqa: E402
from edgecls_train.training import train  # noqa: E402

__all__ = ["Run", "Settings", "open_run", "train", "unused_run_folder"]
