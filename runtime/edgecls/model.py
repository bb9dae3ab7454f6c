"""A loaded model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgecls.arrays import Floats, Pixels
from edgecls.engines import Engine, Session, choose_engine
from edgecls.errors import ModelError, OptionError, PictureError
from edgecls.modelfile.container import ModelFile, read_model_file
from edgecls.modelfile.manifest import Manifest
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.resize import preprocess
from edgecls.system.native_logs import native_logs_silenced
from edgecls.system.parallel import core_count, ordered_map
from edgecls.tasks.autoencoder import rebuilding_error
from edgecls.tasks.results import Prediction, Reconstruction, Result, Unreadable, as_pixels


class Model:
    """A classifier or an autoencoder. Any number of threads may call one at once."""

    def __init__(
        self,
        file: ModelFile,
        manifest: Manifest,
        engine: Engine,
        threads: int,
        adapt: Callable[[Session], Session] = lambda session: session,
    ) -> None:
        self.file, self.path = file, file.path
        self.manifest, self.labels = manifest, manifest.labels
        self.engine, self.threads = engine.name, threads
        self._open = partial(engine.open, threads=threads)
        self.infer = _shared(lambda: adapt(engine.open(file, threads)))
        """The network's raw output, for pixels that already have the model's input shape."""
        self._spec = manifest.input
        self._ready_shape = manifest.input.shape if manifest.input.whole else None

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r}, engine={self.engine!r}, threads={self.threads})"

    def predict(self, source: Source) -> Prediction | Reconstruction:
        """Answer for a path, encoded bytes, a Pillow image or a uint8 RGB array."""
        if type(source) is np.ndarray and source.shape == self._ready_shape and source.dtype == "B":
            return self.answer(source)
        return self.answer(preprocess(source, self._spec))

    def predict_many(
        self, sources: Iterable[Source], workers: int | None = None
    ) -> Iterator[Result]:
        """Answer lazily, in order, on all cores. A bad picture yields `Unreadable`."""
        if isinstance(sources, str | bytes | os.PathLike):
            raise OptionError("predict_many takes a list of pictures. For one, use predict.")
        if not isinstance(sources, Sized):  # a camera may refill its buffer while a worker reads it
            sources = (copy(s) if isinstance(s, np.ndarray | bytearray) else s for s in sources)
        workers = workers or max(1, core_count() // self.threads)
        return ordered_map(self.predict_or_report, sources, workers)

    def predict_or_report(self, source: Source) -> Result:
        try:
            return self.predict(source)
        except PictureError as error:
            return Unreadable(str(error))

    def answer(self, pixels: Pixels) -> Prediction | Reconstruction:
        """Answer for pixels that are already cropped and sized for the model."""
        output = self.infer(pixels)
        if self.labels:
            best = int(output.argmax())
            return Prediction(self.labels[best], output.item(best), self.labels, output)
        mse, score = rebuilding_error(output, pixels)
        return Reconstruction(pixels.copy(), output, mse, score, self.manifest.threshold)

    def encode(self, source: Source) -> Floats:
        """An autoencoder's code for a picture. Only the encoder runs."""
        return self.encoder(preprocess(source, self._spec))

    def decode(self, code: ArrayLike) -> Pixels:
        """The picture that an autoencoder makes of a code."""
        values = np.asarray(code, np.float32)
        if values.shape != (self.code_size,) or not np.isfinite(values).all():
            raise OptionError(
                f"A code for this model is {self.code_size} finite numbers, and this one has "
                f"shape {values.shape}."
            )
        return as_pixels(self._decoder(values))

    @cached_property
    def code_size(self) -> int:
        return len(self.encoder(np.zeros(self._spec.shape, np.uint8)))

    @cached_property
    def encoder(self) -> Session:
        """As `infer`, up to the code."""
        return self._half("encoder")

    @cached_property
    def _decoder(self) -> Session:
        return self._half("decoder")

    def _half(self, name: str) -> Session:
        if self.labels:
            raise ModelError(f"{self.path} is a classifier. Train with --arch conv-autoencoder.")
        if (content := self.file.attachment(f"{name}.{self.file.format}")) is None:
            raise ModelError(f"{self.path} is of format 1 and has no {name}. Export its run again.")
        return _shared(partial(self._open, replace(self.file, content=content)))


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    engine: str | None = None,
    *,
    threshold: float | None = None,
    labels: Sequence[str] | None = None,
    normalize: str | None = None,
    bgr: bool = False,
) -> Model:
    """Load a `.tflite` or `.onnx` file, or the best variant in an export folder.

    `threads` work on each picture: one, unless `bench --store` found more to be faster.
    `threshold` replaces an autoencoder's own. `labels`, `normalize` and `bgr` (it takes blue first)
    are for other tools' files.
    """
    if threads is not None and threads < 1:
        raise OptionError(f"threads must be at least 1, not {threads}.")
    path = Path(path)
    if path.is_dir():
        from edgecls.modelfile.variants import choose_variant

        path, engine, threads = choose_variant(path, engine, threads)
    file = read_model_file(path)
    manifest, chosen = file.manifest, choose_engine(file, engine)
    if threshold is not None and (manifest is None or manifest.labels or not 0 < threshold < 1e9):
        raise OptionError("--threshold is a score above 0, and is for autoencoders.")
    if manifest is None:
        from edgecls.modelfile.foreign.adapter import adopt

        manifest, adapt = adopt(file, chosen, labels, normalize, bgr)
        return Model(file, manifest, chosen, threads or 1, adapt)
    if normalize or bgr or (labels and list(labels) != manifest.labels):
        raise OptionError(
            f"{path} has its own labels and normalisation, and takes RGB. Drop those options."
        )
    manifest = replace(manifest, threshold=threshold or manifest.threshold)
    return Model(file, manifest, chosen, threads or 1)


def _shared(open_session: Callable[[], Session]) -> Session:
    """A session serves one thread at a time, so keep as many as are ever wanted at once."""
    with native_logs_silenced():  # engines announce themselves once, with their first session
        idle = [open_session()]

    def run(values: Any) -> Floats:
        try:
            session = idle.pop()  # `pop` and `append` are atomic
        except IndexError:
            session = open_session()
        output = session(values)
        idle.append(session)
        return output

    return run
