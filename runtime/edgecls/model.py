"""A loaded model."""

import os
from collections.abc import Iterable, Iterator, Sized
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np

from edgecls.engines import Engine, choose_engine
from edgecls.errors import OptionError, PictureError
from edgecls.manifest import CLASSIFIER
from edgecls.modelfile import ModelFile, read_model_file
from edgecls.parallel import core_count, ordered_map
from edgecls.pictures import Pixels, Source
from edgecls.preprocessing import preprocess
from edgecls.results import Floats, Prediction, Reconstruction, Unreadable
from edgecls.silence import native_logs_silenced


class Model:
    """A classifier or an autoencoder. Any number of threads may call one at once."""

    def __init__(self, file: ModelFile, engine: Engine, threads: int) -> None:
        self.path = file.path
        self.manifest = file.manifest
        self.labels = file.manifest.labels
        self.engine = engine.name
        self.threads = threads
        self._open_session = partial(engine.open, file, threads)
        with native_logs_silenced():  # engines announce themselves once, with their first session
            self._idle_sessions = [self._open_session()]

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r}, engine={self.engine!r}, threads={self.threads})"

    def predict(self, source: Source) -> Prediction | Reconstruction:
        """Answer for a path, encoded bytes, a Pillow image or a uint8 RGB array."""
        return self.answer(preprocess(source, self.manifest.input))

    def predict_many(
        self, sources: Iterable[Source], workers: int | None = None
    ) -> Iterator[Prediction | Reconstruction | Unreadable]:
        """Answer lazily, in order, on all cores. A bad picture yields `Unreadable`."""
        if isinstance(sources, str | bytes | os.PathLike):
            raise OptionError("predict_many takes a list of pictures. For one, use predict.")
        if not isinstance(sources, Sized):  # a camera may refill its buffer while a worker reads it
            sources = (copy(s) if isinstance(s, np.ndarray | bytearray) else s for s in sources)
        workers = workers or max(1, core_count() // self.threads)
        return ordered_map(self._predict_or_report, sources, workers)

    def answer(self, pixels: Pixels) -> Prediction | Reconstruction:
        """Answer for pixels that already have the model's input shape."""
        output = self.infer(pixels)
        if self.manifest.task == CLASSIFIER:
            best = int(output.argmax())
            return Prediction(self.labels[best], output.item(best), self.labels, output)
        levels = output * 255
        error = (levels - pixels).ravel()
        mse = float(error @ error) / (error.size * 255**2)
        return Reconstruction(np.rint(levels).astype(np.uint8), mse)

    def infer(self, pixels: Pixels) -> Floats:
        """The network's raw output for such pixels."""
        # A session serves one thread at a time. `pop` and `append` are atomic.
        try:
            session = self._idle_sessions.pop()
        except IndexError:
            session = self._open_session()
        output = session(pixels)
        self._idle_sessions.append(session)
        return output

    def _predict_or_report(self, source: Source) -> Prediction | Reconstruction | Unreadable:
        try:
            return self.predict(source)
        except PictureError as error:
            return Unreadable(str(error))


def load(
    path: str | os.PathLike[str], threads: int | None = None, engine: str | None = None
) -> Model:
    """Load a `.tflite` or `.onnx` file, or the best variant in an export folder.

    `threads` work on each picture: one, unless `bench --store` found more to be faster.
    """
    if threads is not None and threads < 1:
        raise OptionError(f"threads must be at least 1, not {threads}.")
    path = Path(path)
    if path.is_dir():
        from edgecls.variants import choose_variant

        path, engine, threads = choose_variant(path, engine, threads)
    file = read_model_file(path)
    return Model(file, choose_engine(file, engine), threads or 1)
