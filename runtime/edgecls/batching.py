"""Running many tiny pictures at once, where calling the engine costs as much as the network."""

from collections.abc import Sequence
from importlib import import_module

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.model import Model
from edgecls.preprocessing.decode import Source
from edgecls.system.native_logs import native_logs_silenced

_FEWEST_PICTURES = 1000
_CHECKED = 8


def infer_in_batches(
    model: Model, pictures: Sequence[Source] | Pixels, encode: bool = False
) -> Floats | None:
    """What `model.infer` or its encoder gives for each. None where batches cannot help."""
    run = getattr(import_module(f"edgecls.engines.{model.engine}"), "run_batches", None)
    spec, work = model.manifest.input, model.manifest.work
    # Convolutions reuse their weights already, and gain more from threads.
    if not run or len(pictures) < _FEWEST_PICTURES or work.get("convolution_macs", 1):
        return None
    each_kind = pictures[:1] if isinstance(pictures, np.ndarray) else pictures
    if not spec.whole or any(getattr(each, "shape", None) != spec.shape for each in each_kind):
        return None
    ready, single = np.asarray(pictures), model.encoder if encode else model.infer
    content = (
        model.file.attachment(f"encoder.{model.file.format}") if encode else model.file.content
    )
    try:
        with native_logs_silenced():
            outputs = run(content, model.threads, ready)
    except (RuntimeError, ValueError):  # a file whose batch is fixed
        return None
    alone = [*map(single, ready[:_CHECKED])]
    same = len(outputs) == len(ready) and np.allclose(outputs[:_CHECKED], alone, atol=1e-4)
    return outputs if same else None
