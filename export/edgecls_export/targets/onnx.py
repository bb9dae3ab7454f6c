"""Writing ONNX. It is translated from the TFLite model, so both formats hold the same numbers."""

import logging
import os
import tempfile
import warnings
from collections import Counter
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

import onnx

from edgecls.modelfile.container import METADATA_KEY, manifest_record, with_attachments
from edgecls.modelfile.manifest import Manifest
from edgecls.modelfile.protobuf import field_opening
from edgecls.system.native_logs import native_logs_silenced
from edgecls_export.targets import onnx_rewrites
from edgecls_train import backend  # noqa: F401 (loads TensorFlow quietly, before tf2onnx does)

FORMAT = "onnx"
OPSET = 17
_CATCH_ERRORS = "TF2ONNX_CATCH_ERRORS"
_ATTACHMENTS_FIELD = 10_000


def from_tflite(content: bytes, precision: str) -> bytes:
    import_module("edgecls.engines.onnxruntime")  # with its telemetry off, before tf2onnx does
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, native_logs_silenced(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(folder, "model.tflite")
        path.write_bytes(content)
        # To survive an optimizer that fails, it copies the graph for each. That takes most of its
        # time, so it is only done if one does fail.
        os.environ[_CATCH_ERRORS] = "false"
        try:
            model, _ = tf2onnx.convert.from_tflite(str(path), opset=OPSET)
        except Exception:
            del os.environ[_CATCH_ERRORS]
            model, _ = tf2onnx.convert.from_tflite(str(path), opset=OPSET)
    model.graph.doc_string = ""  # it names the temporary file
    del model.opset_import[1:]  # the unused ai.onnx.ml
    onnx_rewrites.tune(model.graph, precision)
    onnx.checker.check_model(model)
    return model.SerializeToString()


def with_manifest(content: bytes, manifest: Manifest, attachments: Mapping[str, bytes]) -> bytes:
    model = onnx.load_from_string(content)
    model.metadata_props.add(key=METADATA_KEY, value=manifest_record(manifest))
    content = model.SerializeToString()
    if not attachments:
        return content
    # As a protobuf field that ONNX does not define, the archive is skipped by every reader.
    size = len(with_attachments(b"", attachments))
    return with_attachments(content + field_opening(_ATTACHMENTS_FIELD, size), attachments)


def count_operations(content: bytes) -> dict[str, int]:
    return dict(Counter(node.op_type for node in onnx.load_from_string(content).graph.node))


def notes(content: bytes) -> list[str]:
    return []
