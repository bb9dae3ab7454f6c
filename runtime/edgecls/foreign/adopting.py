"""Reading from another tool's file what our manifest would have said."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from edgecls.engines import Engine, Port, Session
from edgecls.errors import ModelError, OptionError
from edgecls.foreign.feeding import DTYPES, choose_normalization, feeder, input_layout
from edgecls.foreign.metadata import read_metadata
from edgecls.labels import distinct
from edgecls.manifest import CLASSIFIER, InputSpec, Manifest
from edgecls.modelfile import ModelFile
from edgecls.pictures import Pixels
from edgecls.results import Floats
from edgecls.silence import native_logs_silenced


def adopt(
    file: ModelFile, engine: Engine, labels: Sequence[str] | None, normalize: str | None
) -> tuple[Manifest, Callable[[Session], Session]]:
    """A manifest, and a wrapper that makes a session take pixels and give probabilities."""
    with native_logs_silenced():
        inputs, outputs = engine.ports(file)
    metadata = read_metadata(file)
    try:
        entrance, way_out = _only_ports(inputs, outputs)
        spec, _ = input_layout(entrance)
    except ModelError as error:
        raise ModelError(f"Cannot load {file.path}: {error}.") from error
    normalization = choose_normalization(entrance, metadata, normalize)
    feed = feeder(entrance, *normalization)

    def raw(session: Session, pixels: Pixels) -> Floats:
        values = np.ravel(session(feed(pixels))).astype(np.float32)
        return (values - way_out.zero_point) * way_out.scale if way_out.scale else values

    with native_logs_silenced():
        session = engine.open(file, 1)
        try:
            probed = np.array([raw(session, frame) for frame in _probes(spec)])
        except Exception as error:  # onnxruntime's errors have no narrower base
            raise ModelError(f"{file.path} does not run: {' '.join(str(error).split())}") from error
    if not np.isfinite(probed).all():
        raise ModelError(f"{file.path} gives outputs that are not numbers, so it is damaged.")
    finish = _to_probabilities(probed, way_out)
    names = _names(labels or metadata.labels, len(finish(probed[0])))
    precision = {"float32": "fp32", "float16": "fp16"}.get(entrance.dtype, "int8")
    manifest = Manifest(
        CLASSIFIER, "unknown", 0, names, spec, normalization[0], precision, {}, {}, {}, {}
    )
    return manifest, lambda session: lambda pixels: finish(raw(session, pixels))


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


def _probes(spec: InputSpec) -> list[Pixels]:
    """Frames so unlike each other that some logit is all but sure to leave the range 0 to 1."""
    noise = np.random.default_rng(0).integers(0, 256, spec.shape, np.uint8)
    stripes = np.zeros(spec.shape, np.uint8)
    stripes[:, np.arange(spec.width) * 5 // spec.width % 2 == 1, 0] = 255
    return [noise, stripes, 255 - stripes, np.zeros_like(noise), np.full_like(noise, 255)]


def _to_probabilities(probed: Floats, port: Port) -> Callable[[Floats], Floats]:
    """One output is the second of two classes."""
    one = probed.shape[1] == 1
    if port.dtype == "uint8" and not port.scale:
        return lambda levels: levels / np.float32(255)
    if probed.min() >= 0 and probed.max() <= 1.001:
        return (lambda score: np.concatenate([1 - score, score])) if one else lambda scores: scores

    def softmax(logits: Floats) -> Floats:
        logits = np.insert(logits, 0, 0) if one else logits
        powers = np.exp(logits - logits.max())
        return powers / powers.sum()

    return softmax


def _names(labels: Sequence[str] | None, count: int) -> list[str]:
    if labels and len(labels) != count:
        raise OptionError(f"The model has {count} classes, and there are {len(labels)} labels.")
    return distinct(list(labels)) if labels else [str(number) for number in range(count)]
