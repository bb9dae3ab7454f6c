"""Writing ONNX. It is translated from the TFLite model, so both formats hold the same numbers."""

import logging
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import onnx

from edgecls.modelfile import METADATA_KEY
from edgecls.silence import native_logs_silenced
from edgecls_export import onnx_rewrites
from edgecls_train import backend  # noqa: F401 (loads TensorFlow quietly, before tf2onnx does)

OPSET = 17


def convert(tflite_content: bytes, precision: str) -> bytes:
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, native_logs_silenced(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(folder, "model.tflite")
        path.write_bytes(tflite_content)
        model, _ = tf2onnx.convert.from_tflite(str(path), opset=OPSET)
    model.graph.doc_string = ""  # it names the temporary file
    del model.opset_import[1:]  # the unused ai.onnx.ml
    onnx_rewrites.tune(model.graph, precision)
    onnx.checker.check_model(model)
    return model.SerializeToString()


def with_record(content: bytes, record: str) -> bytes:
    model = onnx.load_from_string(content)
    model.metadata_props.add(key=METADATA_KEY, value=record)
    return model.SerializeToString()


def count_operations(content: bytes) -> dict[str, int]:
    return dict(Counter(node.op_type for node in onnx.load_from_string(content).graph.node))
