"""Writing a `Network` as TFLite."""

import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import redirect_stdout
from copy import copy
from io import StringIO
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from edgecls.modelfile.container import METADATA_KEY, manifest_record, with_attachments
from edgecls.modelfile.foreign.metadata import METADATA_NAME
from edgecls.modelfile.manifest import Manifest
from edgecls.system.native_logs import native_logs_silenced
from edgecls_export.graph.network import Network, PixelScale
from edgecls_export.targets.tflite_metadata import LABELS_FILE, standard_metadata
from edgecls_train.backend import tf

Operator = schema.BuiltinOperator
_OPERATOR_NAMES = {code: name for name, code in vars(Operator).items() if name.isupper()}


def convert(network: Network, precision: str, output: str = "scores") -> bytes:
    """A model that takes uint8 `pixels`, or a decoder's float32 `code`, and gives float32.

    For int8, the converter takes each range from the network's simulated quantization, and
    quantizes the weights between them per channel. What has no range stays in float.
    """
    function = tf.function(
        lambda pixels: {output: network.activations(pixels, int8=precision == "int8")[-1]},
        input_signature=[tf.TensorSpec((1, *network.picture_shape), name="pixels")],
        autograph=False,
    )
    with native_logs_silenced(), redirect_stdout(StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        converter = tf.lite.TFLiteConverter.from_concrete_functions(
            [function.get_concrete_function()]
        )
        if precision != "fp32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if precision == "fp16":
            converter.target_spec.supported_types = [tf.float16]
        model = _unpack(converter.convert())
    graph = model.subgraphs[0]
    graph.tensors[graph.inputs[0]].name = b"scaled_pixels" if network.pixel_scale else b"code"
    if network.pixel_scale:
        _take_uint8(model, network.pixel_scale)
    _flatten_before_dense(model)
    _leave_batch_open(model)
    _keep_softmax_in_float(model)
    graph.tensors[graph.outputs[0]].name = output.encode()
    return _pack(model)


def with_manifest(content: bytes, manifest: Manifest, attachments: Mapping[str, bytes]) -> bytes:
    """A classifier gets standard metadata and its labels too, for MediaPipe and Android."""
    model = _unpack(content)
    entries = {METADATA_KEY: manifest_record(manifest).encode()}
    if manifest.labels:
        graph = model.subgraphs[0]
        levels = graph.tensors[graph.inputs[0]].quantization
        scale = PixelScale(float(levels.scale[0]), int(levels.zeroPoint[0]))
        entries[METADATA_NAME] = standard_metadata(manifest, scale)
        lines = (" ".join(label.splitlines()) + "\n" for label in manifest.labels)
        attachments = {LABELS_FILE: "".join(lines).encode()}
    for name, data in entries.items():
        model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        model.metadata.append(schema.MetadataT(name=name, buffer=len(model.buffers) - 1))
    return with_attachments(_pack(model), attachments)


def count_operations(content: bytes) -> dict[str, int]:
    model = _unpack(content)
    return dict(Counter(_OPERATOR_NAMES[_kind(model, op)] for op in model.subgraphs[0].operators))


def xnnpack_takes_all(content: bytes) -> bool:
    with native_logs_silenced():
        interpreter = Interpreter(model_content=content)
        interpreter.allocate_tensors()
    ends = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    return any(
        ends[0]["index"] in operation["inputs"] and ends[1]["index"] in operation["outputs"]
        for operation in interpreter._get_ops_details()
        if operation["op_name"] == "DELEGATE"
    )


def _take_uint8(model: Any, pixel_scale: PixelScale) -> None:
    """Feed the float input from a uint8 one. XNNPACK takes a dequantize, and would not a cast."""
    graph = model.subgraphs[0]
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


def _flatten_before_dense(model: Any) -> None:
    """Put back a reshape that the converter dropped. Without it, tf2onnx loses the layer's bias."""
    graph = model.subgraphs[0]
    for dense in [op for op in graph.operators if _kind(model, op) == Operator.FULLY_CONNECTED]:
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


def _leave_batch_open(model: Any) -> None:
    """The input holds one picture, but an engine may then resize it to hold many."""
    graph = model.subgraphs[0]
    for reshape in (op for op in graph.operators if _kind(model, op) == Operator.RESHAPE):
        shape, sides = (
            copy(graph.tensors[reshape.inputs[1]]),
            graph.tensors[reshape.outputs[0]].shape,
        )
        if len(sides) > 1 and sides[0] == 1:
            model.buffers.append(
                schema.BufferT(data=np.array([-1, *sides[1:]], np.int32).view(np.uint8))
            )
            shape.buffer, shape.name = len(model.buffers) - 1, b"shape_%d" % len(graph.tensors)
            reshape.inputs = [reshape.inputs[0], _add(model, shape)]


def _keep_softmax_in_float(model: Any) -> None:
    """Dequantize before the softmax. In int8 it rounds scores to 1/256, and XNNPACK skips it."""
    graph = model.subgraphs[0]
    softmax, dequantize = graph.operators[-2:]
    if (_kind(model, softmax), _kind(model, dequantize)) != (Operator.SOFTMAX, Operator.DEQUANTIZE):
        return
    between = graph.tensors[softmax.outputs[0]]
    between.type, between.quantization, between.name = schema.TensorType.FLOAT32, None, b"logits"
    softmax.inputs, dequantize.inputs = dequantize.inputs, softmax.inputs
    softmax.outputs, dequantize.outputs = dequantize.outputs, softmax.outputs
    graph.operators[-2:] = dequantize, softmax


def _add(model: Any, tensor: Any) -> int:
    model.subgraphs[0].tensors.append(tensor)
    return len(model.subgraphs[0].tensors) - 1


def _operator(model: Any, code: int, inputs: list[int], outputs: list[int]) -> Any:
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
    return schema.OperatorT(len(model.operatorCodes) - 1, inputs=inputs, outputs=outputs)


def _kind(model: Any, operator: Any) -> int:
    return model.operatorCodes[operator.opcodeIndex].builtinCode


def _unpack(content: bytes) -> Any:
    return schema.ModelT.InitFromPackedBuf(content)


def _pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
