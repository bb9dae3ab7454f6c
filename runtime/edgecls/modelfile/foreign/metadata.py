"""What another tool's file says of itself: its labels, and how it takes its pixels.

TFLite's fields are numbered as in its `schema.fbs` and `metadata_schema.fbs`.
"""

import ast
import json
import struct
from collections.abc import Mapping
from typing import Any

from flatbuffers.number_types import Int8Flags, Uint8Flags, Uint32Flags

from edgecls.arrays import Floats
from edgecls.engines import Engine
from edgecls.errors import ModelError
from edgecls.modelfile.container import ModelFile
from edgecls.modelfile.flatbuffer import Fields
from edgecls.modelfile.foreign.hints import Hints
from edgecls.modelfile.labels import parse_labels

METADATA_NAME = "TFLITE_METADATA"
AXIS_LABELS = 2
NORMALIZATION_OPTIONS = 1
_ONNX_RANGES = {
    "nominalrange_0_255": "none",
    "normalized_0_1": "rescale",
    "normalized_1_1": "symmetric",
}
_DAMAGE = struct.error, StopIteration, LookupError, TypeError, ValueError, SyntaxError


def read_metadata(file: ModelFile, engine: Engine) -> Hints:
    try:
        return _of_onnx(engine.properties(file)) if file.format == "onnx" else _of_tflite(file)
    except (*_DAMAGE, RecursionError, MemoryError) as error:
        raise ModelError("its metadata is cut short or damaged") from error


def _of_onnx(properties: Mapping[str, str]) -> Hints:
    if "names" in properties and "task" in properties:
        literals = properties.keys() & {"names", "imgsz"}
        return _of_ultralytics(
            {**properties, **{n: ast.literal_eval(properties[n]) for n in literals}}
        )
    # The keys of ONNX's MetadataProps.md, which holds that letter case does not matter.
    said = {key.lower(): value.lower() for key, value in properties.items()}
    crops = said.get("customvision.preprocess.cropmethod") == "fullimageshorterside"
    return Hints(
        normalize=_ONNX_RANGES.get(said.get("image.nominalpixelrange", "")),
        bgr=said.get("image.bitmappixelformat", "").startswith("bgr"),
        center_crop=1.0 if crops else None,
    )


def _of_ultralytics(said: Mapping[str, Any]) -> Hints:
    if (task := said.get("task", "classify")) != "classify":
        raise ModelError(f"its task is {task!r}. edgecls runs classifiers, such as yolo11n-cls")
    names = said["names"]
    names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
    height, width = map(int, said["imgsz"]) if "imgsz" in said else (0, 0)
    return Hints(
        labels=[*map(str, names)],
        normalize="rescale",
        size=(width, height) if width else None,
        center_crop=1.0 if width == height else None,  # it stretches to any other shape
    )


def _of_tflite(file: ModelFile) -> Hints:
    if (stored := file.attachment("metadata.json")) and "names" in (said := json.loads(stored)):
        return _of_ultralytics(said)
    if METADATA_NAME.encode() not in file.content:
        return Hints()
    model = Fields.at(file.content)
    entry = next(each for each in model.tables(6) if each.data(0) == METADATA_NAME.encode())
    buffer = list(model.tables(4))[entry.scalar(1, Uint32Flags)]
    graph = next(Fields.at(buffer.data(0)).tables(3))
    text = _label_text(graph, file)
    if text.startswith("{") and "'names':" in text:  # a Python dict, and no list of labels
        return _of_ultralytics(ast.literal_eval(text))
    return Hints(parse_labels(text) or None, mean_and_deviation=_mean_and_deviation(graph))


def _label_text(graph: Fields, file: ModelFile) -> str:
    for listed in (each for output in graph.tables(3) for each in output.tables(6)):
        if listed.scalar(2, Int8Flags) == AXIS_LABELS:
            if (text := file.attachment(listed.data(0).decode())) is None:
                raise ValueError("the labels that it lists are missing")
            return text.decode("utf-8-sig")
    return ""


def _mean_and_deviation(graph: Fields) -> tuple[Floats, Floats] | None:
    for unit in (each for tensor in graph.tables(2) for each in tensor.tables(4)):
        if unit.scalar(0, Uint8Flags) == NORMALIZATION_OPTIONS:
            mean, deviation = (unit.table(1).floats(n) for n in (0, 1))
            if not {len(mean), len(deviation)} <= {1, 3} or not deviation.all():
                raise ValueError("no usable mean and deviation")
            return mean, deviation
    return None
