"""What another tool's file says of itself: its labels, and how it takes its pixels.

TFLite's fields are numbered as in `schema.fbs` and `metadata_schema.fbs`. They are read here with
`struct`, since 32-bit Arm's engine brings no FlatBuffers library.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgecls.arrays import Floats
from edgecls.engines import Engine
from edgecls.errors import ModelError
from edgecls.modelfile.container import ModelFile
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


class _Table(NamedTuple):
    content: bytes
    position: int

    def field(self, number: int) -> int:
        """Where the field is, or 0 if it is absent."""
        fields = self.position - self._read("<i", self.position)
        listed = 4 + 2 * number < self._read("<H", fields)
        offset = self._read("<H", fields + 4 + 2 * number) if listed else 0
        return offset and self.position + offset

    def scalar(self, number: int, kind: str) -> int:
        return self.field(number) and self._read(kind, self.field(number))

    def table(self, number: int) -> "_Table":
        return _Table(self.content, self._follow(self.field(number)))

    def tables(self, number: int) -> Iterator["_Table"]:
        start, count = self._vector(number)
        return (_Table(self.content, self._follow(start + 4 * n)) for n in range(count))

    def data(self, number: int, item_size: int = 1) -> bytes:
        start, count = self._vector(number)
        return self.content[start : start + count * item_size]

    def _vector(self, number: int) -> tuple[int, int]:
        start = self.field(number) and self._follow(self.field(number))
        return start + 4, start and self._read("<I", start)

    def _follow(self, position: int) -> int:
        return position + self._read("<I", position)

    def _read(self, kind: str, position: int) -> int:
        return struct.unpack_from(kind, self.content, position)[0]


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
        model = _root(file.content)
        entry = next(each for each in model.tables(6) if each.data(0) == METADATA_NAME.encode())
        buffer = list(model.tables(4))[entry.scalar(1, "<I")]
        graph = next(_root(buffer.data(0)).tables(3))
        return Metadata(_labels(graph, file), _mean_and_deviation(graph))
    except (struct.error, StopIteration, IndexError, ValueError) as error:
        raise ModelError(
            f"Cannot load {file.path}: its metadata is cut short or damaged."
        ) from error


def _root(content: bytes) -> _Table:
    return _Table(content, struct.unpack_from("<I", content)[0])


def _labels(graph: _Table, file: ModelFile) -> list[str] | None:
    for listed in (each for output in graph.tables(3) for each in output.tables(6)):
        if listed.scalar(2, "b") == AXIS_LABELS:
            if (text := file.attachment(listed.data(0).decode())) is None:
                raise ValueError("the labels that it lists are missing")
            return parse_labels(text.decode("utf-8-sig"))
    return None


def _mean_and_deviation(graph: _Table) -> tuple[Floats, Floats] | None:
    for unit in (each for tensor in graph.tables(2) for each in tensor.tables(4)):
        if unit.scalar(0, "B") == NORMALIZATION_OPTIONS:
            mean, deviation = (np.frombuffer(unit.table(1).data(n, 4), "<f4") for n in (0, 1))
            if not {len(mean), len(deviation)} <= {1, 3} or not deviation.all():
                raise ValueError("no usable mean and deviation")
            return mean, deviation
    return None
