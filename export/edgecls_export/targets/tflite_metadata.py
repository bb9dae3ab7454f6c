"""Writing standard TFLite metadata. Fields are numbered as in `metadata_schema.fbs`."""

from typing import Any

import flatbuffers
import numpy as np

from edgecls.modelfile.foreign.metadata import AXIS_LABELS, NORMALIZATION_OPTIONS
from edgecls.modelfile.manifest import Manifest
from edgecls_export.graph.network import PixelScale

LABELS_FILE, UNFAMILIAR_FILE = "labels.txt", "unfamiliar.txt"
_FEATURE, _IMAGE = 1, 2
_COLOUR_SPACES = {3: 1, 1: 2}  # by the number of channels

Table = dict[int, Any]


def standard_metadata(manifest: Manifest, levels: PixelScale) -> bytes:
    spec = manifest.input
    framing = "" if spec.whole else f" after a turn of {spec.rotate}° and the crop {spec.crop}"
    # Android's tools normalise and then quantize. These figures make that give the pixels back.
    normalization = {0: _floats(levels.zero_point), 1: _floats(1 / levels.scale)}
    pixels: Table = {
        0: "image",
        1: f"The image, stretched to {spec.width}×{spec.height}{framing}.",
        3: {0: _IMAGE, 1: {0: _COLOUR_SPACES[spec.channels]}},
        4: [{0: NORMALIZATION_OPTIONS, 1: normalization}],
        5: {0: _floats(255), 1: _floats(0)},
    }
    scores: Table = {
        0: "probability",
        3: {0: _FEATURE, 1: {}},
        5: {0: _floats(1), 1: _floats(0)},
        6: [{0: LABELS_FILE, 2: AXIS_LABELS}],
    }
    # MediaPipe takes a further output as a second head, with one class.
    files = [{0: UNFAMILIAR_FILE, 2: AXIS_LABELS}]
    others = [{0: name, 3: {0: _FEATURE, 1: {}}, 6: files} for name in manifest.outputs[1:]]
    model = {0: manifest.architecture, 3: [{2: [pixels], 3: [scores, *others]}], 7: "1.0.0"}
    builder = flatbuffers.Builder()
    builder.Finish(_build(builder, model), file_identifier=b"M001")
    return bytes(builder.Output())


def _floats(value: float) -> Any:
    return np.array([value], np.float32)


def _build(builder: Any, value: Any) -> int:
    """A dict is a table, a list a vector of tables, and an int an enumeration of one byte."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_build(builder, each) for each in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    children = {n: _build(builder, each) for n, each in value.items() if not isinstance(each, int)}
    builder.StartObject(max(value, default=-1) + 1)
    for number, each in value.items():
        if number in children:
            builder.PrependUOffsetTRelativeSlot(number, children[number], 0)
        else:
            builder.PrependUint8Slot(number, each, 0)
    return builder.EndObject()
