"""What another tool's file says of itself: its labels, and how it takes its pixels.

TFLite's fields are numbered as in its `schema.fbs` and `metadata_schema.fbs`.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from flatbuffers.number_types import Int8Flags, Uint8Flags, Uint32Flags

from edgecls.arrays import Floats
from edgecls.engines import Engine
from edgecls.errors import ModelError
from edgecls.modelfile.container import ModelFile
from edgecls.modelfile.flatbuffer import Fields
from edgecls.modelfile.labels import parse_labels

METADATA_NAME = "TFLITE_METADATA"
AXIS_LABELS = 2
NORMALIZATION_OPTIONS = 1
_ONNX_RANGES = {
    "nominalrange_0_255": "none",
    "normalized_0_1": "rescale",
    "normalized_1_1": "symmetric",
}


class Metadata(NamedTuple):
    labels: Sequence[str] | None = None
    mean_and_deviation: tuple[Floats, Floats] | None = None
    normalization: str | None = None
    bgr: bool = False


def read_metadata(file: ModelFile, engine: Engine) -> Metadata:
    if file.format == "onnx":
        # The keys of ONNX's MetadataProps.md, which holds that letter case does not matter.
        said = {key.lower(): value.lower() for key, value in engine.properties(file).items()}
        return Metadata(
            normalization=_ONNX_RANGES.get(said.get("image.nominalpixelrange", "")),
            bgr=said.get("image.bitmappixelformat", "").startswith("bgr"),
        )
    return read_tflite_metadata(file)


def read_tflite_metadata(file: ModelFile) -> Metadata:
    if METADATA_NAME.encode() not in file.content:
        return Metadata()
    try:
        model = Fields.at(file.content)
        entry = next(each for each in model.tables(6) if each.data(0) == METADATA_NAME.encode())
        buffer = list(model.tables(4))[entry.scalar(1, Uint32Flags)]
        graph = next(Fields.at(buffer.data(0)).tables(3))
        return Metadata(_labels(graph, file), _mean_and_deviation(graph))
    except (struct.error, StopIteration, IndexError, TypeError, ValueError) as error:
        raise ModelError(
            f"Cannot load {file.path}: its metadata is cut short or damaged."
        ) from error


def _labels(graph: Fields, file: ModelFile) -> list[str] | None:
    for listed in (each for output in graph.tables(3) for each in output.tables(6)):
        if listed.scalar(2, Int8Flags) == AXIS_LABELS:
            if (text := file.attachment(listed.data(0).decode())) is None:
                raise ValueError("the labels that it lists are missing")
            return parse_labels(text.decode("utf-8-sig"))
    return None


def _mean_and_deviation(graph: Fields) -> tuple[Floats, Floats] | None:
    for unit in (each for tensor in graph.tables(2) for each in tensor.tables(4)):
        if unit.scalar(0, Uint8Flags) == NORMALIZATION_OPTIONS:
            mean, deviation = (unit.table(1).floats(n) for n in (0, 1))
            if not {len(mean), len(deviation)} <= {1, 3} or not deviation.all():
                raise ValueError("no usable mean and deviation")
            return mean, deviation
    return None
