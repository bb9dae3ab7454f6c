"""Writing a `Network` as a compact TFLite file of integers, for TFLite Micro."""

from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgecls.errors import ModelError
from edgecls.modelfile.container import METADATA_KEY, manifest_record
from edgecls.modelfile.manifest import Manifest
from edgecls_export.targets import tflite

FORMAT, count_operations = tflite.FORMAT, tflite.count_operations

# The int8 operations of TFLite Micro that an image classifier may use.
OPERATIONS = (
    *("ABS", "ADD", "AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "CONCATENATION", "CONV_2D"),
    *("DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE", "ELU", "FULLY_CONNECTED", "HARD_SWISH", "LEAKY_RELU"),
    *("LOGISTIC", "MAXIMUM", "MAX_POOL_2D", "MEAN", "MINIMUM", "MUL", "PAD", "PRELU", "REDUCE_MAX"),
    *("RELU", "RELU6", "RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "RSQRT", "SLICE"),
    *("SOFTMAX", "SPACE_TO_BATCH_ND", "SPLIT", "STRIDED_SLICE", "SUB", "TANH", "TRANSPOSE"),
)
_ALIGNMENT = 16
_INTEGERS = (schema.TensorType.INT8, schema.TensorType.INT32)


class _Builder(flatbuffers.Builder):
    """It aligns weights, and stores equal vectors once. Zero points would be a tenth of a file."""

    def __init__(self) -> None:
        super().__init__()
        self._written: dict[tuple[str, bytes], int] = {}

    def CreateNumpyVector(self, values: Any) -> int:
        if (key := (values.dtype.str, values.tobytes())) not in self._written:
            if values.dtype == np.uint8:
                self.Prep(_ALIGNMENT, values.size)
            self._written[key] = super().CreateNumpyVector(values)
        return self._written[key]


def from_tflite(content: bytes, precision: str) -> bytes:
    model = tflite.unpack(content)
    graph = model.subgraphs[0]
    for operator in graph.operators:
        kind = tflite.name_of(model, operator)
        tensors = [graph.tensors[n] for n in (*operator.inputs, *operator.outputs) if n >= 0]
        in_integers = all(tensor.type in _INTEGERS for tensor in tensors)
        if kind not in ("QUANTIZE", "DEQUANTIZE") and not (in_integers and kind in OPERATIONS):
            raise ModelError(
                f"The model needs the operation {kind}, which cannot be done in integers in "
                "TFLite Micro. Export it with --int8 instead, or train one with `edgecls train`."
            )
    for number, tensor in enumerate(graph.tensors):
        tensor.name = tensor.name if number in (*graph.inputs, *graph.outputs) else None
        if tensor.quantization:
            tensor.quantization.min = tensor.quantization.max = None
    return tflite.pack(model, _Builder())


def with_manifest(content: bytes, manifest: Manifest, attachments: Mapping[str, bytes]) -> bytes:
    model = tflite.unpack(content)
    tflite.add_metadata(model, METADATA_KEY, manifest_record(manifest).encode())
    return tflite.pack(model, _Builder())


def notes(content: bytes) -> list[str]:
    return []


def output_levels(content: bytes) -> dict[str, tuple[float, int]]:
    """Each one's scale and zero point."""
    graph = tflite.unpack(content).subgraphs[0]
    return {
        each.name.decode(): (float(each.quantization.scale[0]), int(each.quantization.zeroPoint[0]))
        for each in (graph.tensors[number] for number in graph.outputs)
    }
