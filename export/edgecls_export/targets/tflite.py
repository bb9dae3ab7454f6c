"""Writing a `Network` as TFLite."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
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
from edgecls.tasks.classification import UNFAMILIAR, UNFAMILIARITY
from edgecls_export.graph.network import Network, PixelScale
from edgecls_export.targets.tflite_metadata import LABELS_FILE, UNFAMILIAR_FILE, standard_metadata
from edgecls_export.targets.tflite_rewrites import Operator, kind_of
from edgecls_train.backend import tf

FORMAT = "tflite"
_OPERATOR_NAMES = {code: name for name, code in vars(Operator).items() if name.isupper()}


def lower(network: Network, precision: str) -> bytes:
    """The converter's own model, from float32 to float32.

    For int8, the converter takes each range from the network's simulated quantization, and
    quantizes the weights between them per channel. What has no range stays in float.
    """
    function = tf.function(
        lambda pixels: network.outputs(pixels, int8=precision == "int8"),
        input_signature=[tf.TensorSpec((1, *network.picture_shape), name="pixels")],
        autograph=False,
    )
    with _quietly():
        converter = tf.lite.TFLiteConverter.from_concrete_functions(
            [function.get_concrete_function()]
        )
        if precision != "fp32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if precision == "fp16":
            converter.target_spec.supported_types = [tf.float16]
        model = unpack(converter.convert())
    graph = model.subgraphs[0]
    entrance = "scaled_pixels" if network.pixel_scale else network.steps[0].name
    graph.tensors[graph.inputs[0]].name = entrance.encode()
    return pack(model)


@contextmanager
def _quietly() -> Iterator[None]:
    """The converter prints, warns and logs. To log, it would set up the program's logging."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        with native_logs_silenced(), redirect_stdout(StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.root.removeHandler(handler)


def from_tflite(content: bytes, precision: str) -> bytes:
    return content


def with_manifest(content: bytes, manifest: Manifest, attachments: Mapping[str, bytes]) -> bytes:
    """A classifier gets standard metadata and its labels too, for MediaPipe and Android."""
    model = unpack(content)
    entries = {METADATA_KEY: manifest_record(manifest).encode()}
    if manifest.task.scores_classes:
        graph = model.subgraphs[0]
        levels = graph.tensors[graph.inputs[0]].quantization
        scale = PixelScale(float(levels.scale[0]), int(levels.zeroPoint[0]))
        entries[METADATA_NAME] = standard_metadata(manifest, scale)
        lines = (" ".join(label.splitlines()) + "\n" for label in manifest.task.labels)
        attachments = {**attachments, LABELS_FILE: "".join(lines).encode()}
        if UNFAMILIARITY in manifest.outputs:
            attachments[UNFAMILIAR_FILE] = f"{UNFAMILIAR}\n".encode()
    for name, data in entries.items():
        add_metadata(model, name, data)
    return with_attachments(pack(model), attachments)


def add_metadata(model: Any, name: str, data: bytes) -> None:
    model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
    model.metadata.append(schema.MetadataT(name=name, buffer=len(model.buffers) - 1))


def count_operations(content: bytes) -> dict[str, int]:
    model = unpack(content)
    return dict(Counter(name_of(model, operator) for operator in model.subgraphs[0].operators))


def name_of(model: Any, operator: Any) -> str:
    return _OPERATOR_NAMES[kind_of(model, operator)]


def notes(content: bytes) -> list[str]:
    return [] if xnnpack_takes_all(content) else ["partly outside XNNPACK"]


def xnnpack_takes_all(content: bytes) -> bool:
    with native_logs_silenced():
        interpreter = Interpreter(model_content=content)
        interpreter.allocate_tensors()
    entrance = interpreter.get_input_details()[0]["index"]
    ways_out = {port["index"] for port in interpreter.get_output_details()}
    return any(
        entrance in operation["inputs"] and ways_out <= set(operation["outputs"])
        for operation in interpreter._get_ops_details()
        if operation["op_name"] == "DELEGATE"
    )


def unpack(content: bytes) -> Any:
    return schema.ModelT.InitFromPackedBuf(content)


def pack(model: Any, builder: Any = None) -> bytes:
    builder = builder or flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
