"""A classifier's features: what its last dense layer reads.

They are no output of the file, since every prediction would pay for that. A copy in memory is
given one.
"""

import struct
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from flatbuffers.number_types import Int8Flags, Uint32Flags

from edgecls.arrays import Outputs, Pixels
from edgecls.engines import Engine, Session
from edgecls.errors import ModelError
from edgecls.modelfile.container import ModelFile
from edgecls.modelfile.flatbuffer import Fields
from edgecls.modelfile.protobuf import field, fields
from edgecls.tasks.autoencoder import CODE

_TFLITE_DENSE = (3, 9)  # CONV_2D and FULLY_CONNECTED
_ONNX_DENSE = (b"Conv", b"Gemm", b"MatMul")
_GRAPH, _NODE, _OUTPUT, _NAME = 7, 1, 12, 1  # fields of onnx.proto


class _Operation(NamedTuple):
    is_dense: bool
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]


def open_features(file: ModelFile, engine: Engine, threads: int) -> Session:
    if file.is_foreign:
        raise ModelError(f"{file.path} is another tool's model. Only edgecls's own give codes.")
    content, position = (_tflite if file.format == "tflite" else _onnx)(file.content)
    file = replace(file, content=content)
    session, port = engine.open(file, threads), engine.ports(file)[1][position]

    def run(pixels: Pixels) -> Outputs:
        values = [*session(pixels).values()][position].ravel()
        if values.dtype == np.int8:
            values = (values.astype(np.float32) - port.zero_point) * np.float32(port.scale)
        return {CODE: values}

    return run


def _tflite(content: bytes) -> tuple[bytes, int]:
    """The file with its features in place of its scores, and their position among its outputs."""
    model = Fields.at(content)
    graph, kinds = next(model.tables(2)), [each.scalar(0, Int8Flags) for each in model.tables(1)]
    operations = [
        _Operation(
            kinds[op.scalar(0, Uint32Flags)] in _TFLITE_DENSE, op.integers(1), op.integers(2)
        )
        for op in graph.tables(3)
    ]
    changed, tensor = bytearray(content), _features(operations, graph.integers(2)[0])
    struct.pack_into("<i", changed, graph.start_of(2), tensor)
    return bytes(changed), 0


def _onnx(content: bytes) -> tuple[bytes, int]:
    """A message that is appended to another is merged into it."""

    def names(message: memoryview, number: int) -> list[bytes]:
        return [*map(bytes, fields(message, number))]

    graph = next(fields(memoryview(content), _GRAPH))
    operations = [
        _Operation(names(node, 4)[0] in _ONNX_DENSE, names(node, 1), names(node, 2))
        for node in fields(graph, _NODE)
    ]
    name = _features(operations, names(next(fields(graph, _OUTPUT)), _NAME)[0])
    return content + field(_GRAPH, field(_OUTPUT, field(_NAME, name))), -1


def _features(operations: Sequence[_Operation], scores: Hashable) -> Any:
    """Of the tensors that dense layers turn into `scores`, the one furthest from the pixels."""
    depths: dict[Hashable, int] = {}
    for _, inputs, outputs in operations:
        depths |= dict.fromkeys(outputs, 1 + max((depths.get(n, 0) for n in inputs), default=0))
    wanted, read = {scores}, []
    for is_dense, inputs, outputs in reversed(operations):
        if wanted.intersection(outputs):
            if is_dense:
                read.append(inputs[0])
            else:
                wanted.update(inputs)
    if not read:
        raise ModelError("This model has no dense layer or convolution, and so gives no codes.")
    return max(read, key=lambda tensor: depths.get(tensor, 0))
