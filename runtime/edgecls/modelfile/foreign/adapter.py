"""Reading from another tool's file what our manifest would have said."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.engines import Engine, Port, Session
from edgecls.errors import ModelError
from edgecls.modelfile.container import ModelFile
from edgecls.modelfile.foreign.inputs import DTYPES, choose_normalization, feeder, input_layout
from edgecls.modelfile.foreign.metadata import Metadata, read_metadata
from edgecls.modelfile.foreign.outputs import are_probabilities
from edgecls.modelfile.labels import class_names
from edgecls.modelfile.manifest import Manifest
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.native_logs import native_logs_silenced
from edgecls.tasks.classification import Classification
from edgecls.tasks.task import SCORES

Adapter = Callable[[Session], Session]


def adopt(
    file: ModelFile, engine: Engine, labels: Sequence[str] | None, normalize: str | None, bgr: bool
) -> tuple[Manifest, Adapter]:
    """A manifest, and a wrapper that makes a session take pixels and give probabilities."""
    with native_logs_silenced():
        inputs, outputs = engine.ports(file)
        metadata, session = read_metadata(file, engine), engine.open(file, 1)
    metadata = metadata._replace(labels=labels or metadata.labels, bgr=bgr or metadata.bgr)
    try:
        return _adopt(session, *_only_ports(inputs, outputs), metadata, normalize)
    except ModelError as error:
        raise ModelError(f"Cannot load {file.path}: {error}.") from error


def _adopt(
    session: Session, entrance: Port, way_out: Port, metadata: Metadata, normalize: str | None
) -> tuple[Manifest, Adapter]:
    spec, _ = input_layout(entrance)
    normalization, function = choose_normalization(entrance, metadata, normalize)
    feed = feeder(entrance, normalization, function, metadata.bgr)
    step = way_out.scale or (1 / 255 if way_out.dtype == "uint8" else 0.0)

    def raw(session: Session, pixels: Pixels) -> Floats:
        (output,) = session(feed(pixels)).values()
        values = np.ravel(output).astype(np.float32)
        return (values - way_out.zero_point) * np.float32(step) if step else values

    probed = _probe(lambda pixels: raw(session, pixels), spec)
    finish = _to_probabilities(probed, bool(metadata.labels), step)
    manifest = Manifest(
        task=Classification(class_names(metadata.labels, len(finish(probed[0])))),
        architecture="unknown",
        parameters=0,
        input=spec,
        outputs=[SCORES],
        normalization=normalization + (", blue first" if metadata.bgr else ""),
        precision={"float32": "fp32", "float16": "fp16"}.get(entrance.dtype, "int8"),
    )
    return manifest, lambda session: lambda pixels: {SCORES: finish(raw(session, pixels))}


def _only_ports(inputs: list[Port], outputs: list[Port]) -> tuple[Port, Port]:
    if len(inputs) != 1 or len(outputs) != 1:
        raise ModelError(
            f"it has {len(inputs)} inputs and {len(outputs)} outputs, and a classifier has one each"
        )
    sides = [side or 1 for side in outputs[0].shape]
    if math.prod(sides) != max(sides, default=1) or outputs[0].dtype not in DTYPES:
        shape, dtype, *_ = outputs[0]
        raise ModelError(f"it gives {dtype} of shape {shape}, not a score for each class")
    return inputs[0], outputs[0]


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
            "it answers differently for the same picture, so it is random or remembers earlier "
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
