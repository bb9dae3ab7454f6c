"""Export: from a run to verified model files. `exporting.export` is the outline."""

from edgecls.errors import require_extra

require_extra("train", "Exporting", "tensorflow", "tf2onnx", "onnx", "onnxruntime")

from edgecls_export.exporting import Export, ExportError, export  # noqa: E402
from edgecls_export.verification import Variant  # noqa: E402

__all__ = ["Export", "ExportError", "Variant", "export"]
