"""Exact rewrites of tf2onnx's graph, without which ONNX Runtime runs much of int8 in float."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_SMALLEST_FP16_TENSOR = 16


def tune(graph: GraphProto, precision: str) -> None:
    del graph.value_info[:]  # the rewrites outdate these types and shapes
    _use_unsigned_activations(graph)
    _skip_round_trips(graph)
    _fold_padding(graph)
    _unshare_weight_zero_points(graph)
    _drop_unused(graph)
    if precision == "fp16":
        _store_weights_in_fp16(graph)


def _use_unsigned_activations(graph: GraphProto) -> None:
    """ONNX Runtime's fast kernels on x86 take uint8 activations and int8 weights."""
    constants = _constants(graph)
    added = set()
    for node in graph.node:
        if node.op_type in (_QUANTIZE, _DEQUANTIZE) and node.input[0] not in constants:
            zero_point = numpy_helper.to_array(constants[node.input[2]])
            if zero_point.dtype == np.int8:
                level = zero_point.item() + 128
                node.input[2] = f"zero_point_{level}"
                added.add(level)
    for level in sorted(added):
        graph.initializer.append(
            numpy_helper.from_array(np.array(level, np.uint8), f"zero_point_{level}")
        )


def _skip_round_trips(graph: GraphProto) -> None:
    """Bypass a dequantize that is followed by the same quantize, as the pixels' is."""
    constants, producers = _constants(graph), _producers(graph)

    def levels(node: NodeProto) -> list[float]:
        return [numpy_helper.to_array(constants[name]).item() for name in node.input[1:]]

    for node in graph.node:
        before = producers.get(node.input[0])
        if not before or (before.op_type, node.op_type) != (_DEQUANTIZE, _QUANTIZE):
            continue
        if np.allclose(levels(node), levels(before), rtol=1e-6, atol=0):
            _bypass(graph, node.output[0], before.input[0])


def _fold_padding(graph: GraphProto) -> None:
    """Let each convolution do the zero padding that comes before it."""
    constants, producers = _constants(graph), _producers(graph)
    readers = Counter(name for node in graph.node for name in node.input)
    for convolution in (node for node in graph.node if node.op_type == "Conv"):
        before, spatial = producers.get(convolution.input[0]), [2, 3]
        while before and before.op_type in (_QUANTIZE, _DEQUANTIZE, "Transpose"):
            if before.op_type == "Transpose":
                spatial = [before.attribute[0].ints[axis] for axis in spatial]
            before = producers.get(before.input[0]) if readers[before.output[0]] == 1 else None
        if not before or before.op_type != "Pad" or readers[before.output[0]] > 1:
            continue
        own, widths = _attributes(convolution), _zero_padding(before, constants)
        if widths is None or widths.sum() != widths[:, spatial].sum():
            continue
        if own.get("auto_pad", b"NOTSET") in (b"NOTSET", b"VALID"):
            pads = widths[:, spatial].ravel() + own.get("pads", 0)
            kept = [a for a in convolution.attribute if a.name not in ("pads", "auto_pad")]
            del convolution.attribute[:]
            convolution.attribute.extend([*kept, helper.make_attribute("pads", pads)])
            _bypass(graph, before.output[0], before.input[0])
    _skip_round_trips(graph)


def _zero_padding(pad: NodeProto, constants: dict[str, TensorProto]) -> NDArray[np.int64] | None:
    """How much it adds before and after each axis. None if it does more than add zeros."""
    if _attributes(pad).get("mode", b"constant") != b"constant" or pad.input[3:]:
        return None
    if not all(name in constants for name in pad.input[1:]):
        return None
    widths, *value = (numpy_helper.to_array(constants[name]) for name in pad.input[1:])
    return None if np.any(value) or widths.min() < 0 else widths.reshape(2, -1)


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _unshare_weight_zero_points(graph: GraphProto) -> None:
    """On x86 without VNNI, ONNX Runtime rewrites these, and fails on one that two layers share."""
    constants = _constants(graph)
    for node in graph.node:
        if node.op_type == _DEQUANTIZE and node.input[0] in constants:
            zero_point = numpy_helper.to_array(constants[node.input[2]])
            node.input[2] = f"{node.output[0]}_zero_point"
            graph.initializer.append(numpy_helper.from_array(zero_point, node.input[2]))


def _store_weights_in_fp16(graph: GraphProto) -> None:
    """Halve the file. As in TFLite, the engine still computes in float32."""
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and np.prod(tensor.dims) >= _SMALLEST_FP16_TENSOR:
            name, values = tensor.name, numpy_helper.to_array(tensor)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}_fp16"))
            widen = helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT)
            graph.node.insert(0, widen)


def _drop_unused(graph: GraphProto) -> None:
    needed = {output.name for output in graph.output}
    for position in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[position].output):
            del graph.node[position]
        else:
            needed.update(graph.node[position].input)
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name not in needed:
            del graph.initializer[position]


def _bypass(graph: GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]


def _constants(graph: GraphProto) -> dict[str, TensorProto]:
    return {tensor.name: tensor for tensor in graph.initializer}


def _producers(graph: GraphProto) -> dict[str, NodeProto]:
    return {name: node for node in graph.node for name in node.output}
