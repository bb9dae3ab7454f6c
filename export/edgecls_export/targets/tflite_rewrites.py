"""Changes to the converter's TFLite graph. A target lists those that it needs."""

from copy import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgecls_export.graph.network import Network

Operator = schema.BuiltinOperator


def take_uint8(model: Any, network: Network) -> None:
    """Feed the float input from a uint8 one. XNNPACK takes a dequantize, and would not a cast."""
    graph, pixel_scale = model.subgraphs[0], network.pixel_scale
    if not pixel_scale:  # it takes another network's output
        return
    scaled = graph.tensors[graph.inputs[0]]
    quantization = schema.QuantizationParametersT(
        scale=[pixel_scale.scale], zeroPoint=[pixel_scale.zero_point]
    )
    pixels = schema.TensorT(
        shape=scaled.shape, type=schema.TensorType.UINT8, name=b"pixels", quantization=quantization
    )
    graph.operators.insert(
        0, _operator(model, Operator.DEQUANTIZE, [_add(model, pixels)], graph.inputs)
    )
    graph.inputs = graph.operators[0].inputs


def use_int8_ports(model: Any, _: Network) -> None:
    """Drop the float tensors at both ends. The input is then each pixel less 128."""
    graph = model.subgraphs[0]
    (entry,) = (op for op in graph.operators if graph.inputs[0] in op.inputs)
    exits = [op for port in graph.outputs for op in graph.operators if port in op.outputs]
    graph.operators = [op for op in graph.operators if op not in (entry, *exits)]
    used = sorted({n for op in graph.operators for n in (*op.inputs, *op.outputs) if n >= 0})
    kinds = sorted({op.opcodeIndex for op in graph.operators})
    places = {old: new for new, old in enumerate(used)} | {-1: -1}
    graph.inputs, graph.outputs = [places[entry.outputs[0]]], [places[op.inputs[0]] for op in exits]
    for op in graph.operators:
        op.inputs, op.outputs = ([places[n] for n in each] for each in (op.inputs, op.outputs))
        op.opcodeIndex = kinds.index(op.opcodeIndex)
    graph.tensors = [graph.tensors[number] for number in used]
    model.operatorCodes = [model.operatorCodes[number] for number in kinds]
    graph.tensors[graph.inputs[0]].name = b"pixels"


def flatten_before_dense(model: Any, _: Network) -> None:
    """Put back a reshape that the converter dropped. Without it, tf2onnx loses the layer's bias."""
    graph = model.subgraphs[0]
    for dense in [op for op in graph.operators if kind_of(model, op) == Operator.FULLY_CONNECTED]:
        source, *weights = dense.inputs
        flat = copy(graph.tensors[source])
        if len(flat.shape) != 2:
            flat.name, flat.shape = (
                flat.name + b"_flat",
                np.array([1, np.prod(flat.shape)], np.int32),
            )
            model.buffers.append(schema.BufferT(data=flat.shape.view(np.uint8)))
            shape = schema.TensorT(
                [2], schema.TensorType.INT32, len(model.buffers) - 1, flat.name + b"_shape"
            )
            dense.inputs = [_add(model, flat), *weights]
            reshape = _operator(
                model, Operator.RESHAPE, [source, _add(model, shape)], dense.inputs[:1]
            )
            graph.operators.insert(graph.operators.index(dense), reshape)


def keep_softmax_in_float(model: Any, _: Network) -> None:
    """Dequantize before the softmax. In int8 it rounds scores to 1/256, and XNNPACK skips it."""
    graph = model.subgraphs[0]
    places = {tensor: at for at, op in enumerate(graph.operators) for tensor in op.outputs}
    dequantize = graph.operators[last := places[graph.outputs[0]]]
    if kind_of(model, dequantize) != Operator.DEQUANTIZE:
        return
    softmax = graph.operators[before := places[dequantize.inputs[0]]]
    if kind_of(model, softmax) != Operator.SOFTMAX:
        return
    between = graph.tensors[softmax.outputs[0]]
    between.type, between.quantization, between.name = schema.TensorType.FLOAT32, None, b"logits"
    softmax.inputs, dequantize.inputs = dequantize.inputs, softmax.inputs
    softmax.outputs, dequantize.outputs = dequantize.outputs, softmax.outputs
    graph.operators[before], graph.operators[last] = dequantize, softmax


def _add(model: Any, tensor: Any) -> int:
    model.subgraphs[0].tensors.append(tensor)
    return len(model.subgraphs[0].tensors) - 1


def _operator(model: Any, code: int, inputs: list[int], outputs: list[int]) -> Any:
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
    return schema.OperatorT(len(model.operatorCodes) - 1, inputs=inputs, outputs=outputs)


def kind_of(model: Any, operator: Any) -> int:
    return model.operatorCodes[operator.opcodeIndex].builtinCode
