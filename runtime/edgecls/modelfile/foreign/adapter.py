"""Reading from another tool's file what our manifest would have said."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.display.numbers import listed
from edgecls.engines import Engine, Port, Session
from edgecls.errors import ModelError, OptionError
from edgecls.modelfile.container import ModelFile
from edgecls.modelfile.foreign.hints import Hints
from edgecls.modelfile.foreign.inputs import DTYPES, choose_normalization, feeder, input_layout
from edgecls.modelfile.foreign.metadata import read_metadata
from edgecls.modelfile.foreign.outputs import are_probabilities
from edgecls.modelfile.labels import class_names
from edgecls.modelfile.manifest import Manifest
from edgecls.preprocessing.spec import InputSpec, centered
from edgecls.system.native_logs import native_logs_silenced
from edgecls.tasks.classification import Classification
from edgecls.tasks.task import SCORES

Adapter = Callable[[Session], Session]

_OF_A_LABEL = ("string", "int64", "int32")
_BY_NAME = "seq(map("  # ONNX's ZipMap, which gives a dict of scores


def adopt(file: ModelFile, engine: Engine, given: Hints) -> tuple[Manifest, Adapter]:
    """A manifest, and a wrapper that makes a session take pixels and give probabilities."""
    with native_logs_silenced():
        inputs, outputs = engine.ports(file)
        session = engine.open(file, 1)
    try:
        with native_logs_silenced():
            hints = given.over(read_metadata(file, engine))
        return _adopt(session, _only_input(inputs), outputs, hints)
    except ModelError as error:
        raise ModelError(f"Cannot load {file.path}: {error}.") from error


def _adopt(
    session: Session, entrance: Port, outputs: list[Port], hints: Hints
) -> tuple[Manifest, Adapter]:
    spec, position = input_layout(entrance, hints.size)[0], _scores_among(outputs)
    normalization, function = choose_normalization(entrance, hints)
    feed, way_out = feeder(entrance, normalization, function, hints), outputs[position]
    step = way_out.scale or (1 / 255 if way_out.dtype == "uint8" else 0.0)
    keys: list[str] = []

    def raw(session: Session, pixels: Pixels) -> Floats:
        output: Any = [*session(feed(pixels)).values()][position]
        if way_out.dtype.startswith(_BY_NAME):
            keys[:], output = [*map(str, output[0])], [*output[0].values()]
        values = np.ravel(output).astype(np.float32)
        return (values - way_out.zero_point) * np.float32(step) if step else values

    probed = _probe(lambda pixels: raw(session, pixels), spec)
    if keys and hints.labels and not all(map(str.isdecimal, keys)) and [*hints.labels] != keys:
        raise OptionError(f"The model names its own classes: {listed(keys)}. Drop --labels.")
    labels = hints.labels or [*keys]
    finish = _to_probabilities(probed, bool(labels), step)
    manifest = Manifest(
        task=Classification(class_names(labels, len(finish(probed[0])))),
        architecture="unknown",
        parameters=0,
        input=centered(spec, hints.center_crop),
        outputs=[SCORES],
        normalization=normalization + (", blue first" if hints.bgr else ""),
        precision={"float32": "fp32", "float16": "fp16"}.get(entrance.dtype, "int8"),
    )
    return manifest, lambda session: lambda pixels: {SCORES: finish(raw(session, pixels))}


def _only_input(inputs: list[Port]) -> Port:
    if len(inputs) != 1:
        raise ModelError(f"it has {len(inputs)} inputs, and a classifier has one")
    return inputs[0]


def _scores_among(outputs: list[Port]) -> int:
    """An output that only names or numbers the best class is passed over."""
    rest = [at for at, port in enumerate(outputs) if port.dtype not in _OF_A_LABEL]
    if len(rest) != 1:
        shapes = listed([f"{port.dtype} {port.shape}" for port in outputs], 4)
        raise ModelError(f"it gives {shapes}, and a classifier gives one score for each class")
    shape, dtype, *_ = outputs[rest[0]]
    sides = [side or 1 for side in shape]
    is_vector = math.prod(sides) == max(sides, default=1) and dtype in DTYPES
    if not (is_vector or dtype.startswith(_BY_NAME)):
        raise ModelError(f"it gives {dtype} of shape {shape}, not a score for each class")
    return rest[0]


def _probe(run: Callable[[Pixels], Floats], spec: InputSpec) -> Floats:
    """Outputs for frames so unlike each other that some logit is all but sure to leave 0 to 1."""
    noise = np.random.default_rng(0).integers(0, 256, spec.shape, np.uint8)
    stripes = np.zeros(spec.shape, np.uint8)
    stripes[:, np.arange(spec.width) * 5 // spec.width % 2 == 1, 0] = 255
    frames = [noise, stripes, 255 - stripes, np.zeros_like(noise), np.full_like(noise, 255), noise]
    try:
        with native_logs_silenced():
            *outputs, again = np.array([run(frame) for frame in frames])
    except Exception as error:  # onnxruntime's errors have no narrower base
        raise ModelError(f"it does not run: {' '.join(str(error).split())}") from error
    if not np.allclose(again, outputs[0], rtol=1e-5, atol=1e-7, equal_nan=True):
        raise ModelError(
            "it answers differently for the same image, so it is random or remembers earlier "
            "ones. Convert it again with dropout off, and without stateful layers"
        )
    return np.array(outputs)


def _to_probabilities(probed: Floats, named: bool, step: float) -> Callable[[Floats], Floats]:
    """One output is the second of two classes."""
    one = probed.shape[1] == 1
    if are_probabilities(probed, named, step):
        return (lambda score: np.concatenate([1 - score, score])) if one else lambda scores: scores

    def softmax(logits: Floats) -> Floats:
        logits = np.insert(logits, 0, 0) if one else logits
        powers = np.exp(logits - logits.max())
        return powers / powers.sum()

    return softmax
