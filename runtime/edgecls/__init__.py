"""The runtime: from a picture to a label, without TensorFlow.

A picture's path is `pictures` (decode), `preprocessing` (resize), `model` (infer).
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgecls.checking import check as check
    from edgecls.datasets import read_dataset as read_dataset
    from edgecls.errors import EdgeclsError as EdgeclsError
    from edgecls.evaluation import evaluate as evaluate
    from edgecls.latency import bench as bench
    from edgecls.manifest import Manifest as Manifest
    from edgecls.model import Model as Model
    from edgecls.model import load as load
    from edgecls.results import Prediction as Prediction
    from edgecls.results import Reconstruction as Reconstruction
    from edgecls.results import Unreadable as Unreadable
    from edgecls.streams import watch as watch

__version__ = "0.2.0"

# Imported on first use, so that `edgecls --help` does not wait for NumPy.
_MODULES = {
    "EdgeclsError": "errors",
    "Manifest": "manifest",
    "Model": "model",
    "Prediction": "results",
    "Reconstruction": "results",
    "Unreadable": "results",
    "bench": "latency",
    "check": "checking",
    "evaluate": "evaluation",
    "load": "model",
    "read_dataset": "datasets",
    "watch": "streams",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"edgecls.{_MODULES[name]}"), name)
    if not name.startswith("_") and find_spec(f"edgecls.{name}"):
        return import_module(f"edgecls.{name}")
    raise AttributeError(f"module 'edgecls' has no attribute {name!r}")
