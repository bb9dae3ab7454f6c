"""A loaded model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from edgecls.arrays import Floats, Outputs, Pixels
from edgecls.engines import ENGINES, Engine, Session, choose_engine
from edgecls.errors import ModelError, OptionError
from edgecls.modelfile.container import ModelFile, read_model_file
from edgecls.modelfile.manifest import QUICK, Manifest
from edgecls.preprocessing.decode import Source, decode, decode_again
from edgecls.preprocessing.orientation import turned_crop
from edgecls.preprocessing.resize import preprocess, resize
from edgecls.preprocessing.spec import WHOLE, Crop, InputSpec
from edgecls.preprocessing.unreadable import Unreadable, or_unreadable
from edgecls.system.files import is_scene
from edgecls.system.native_logs import native_logs_silenced
from edgecls.system.parallel import core_count, ordered_map
from edgecls.tasks import Result
from edgecls.tasks.autoencoder import CODE, DECODER, ENCODER, as_pixels
from edgecls.tasks.task import SCORES

Answer = TypeVar("Answer")


class Stage(NamedTuple):
    """A network that takes pixels."""

    input: InputSpec
    infer: Session


class Model:
    """Any number of threads may call one at once."""

    def __init__(
        self,
        file: ModelFile,
        manifest: Manifest,
        engine: Engine,
        threads: int,
        adapt: Callable[[Session], Session] = lambda session: session,
    ) -> None:
        self.file, self.path = file, file.path
        self.manifest, self.task, self.labels = manifest, manifest.task, manifest.task.labels
        self.engine, self.threads, self.min_score = engine.name, threads, 0.0
        self._open = partial(engine.open, threads=threads)
        self.infer = _shared(lambda: adapt(engine.open(file, threads)))
        """The main network's outputs by name, for pixels that already have its input shape."""
        self._spec = manifest.input
        self._networks: dict[str, Session] = {}
        quick = manifest.networks.get(QUICK)
        self.quick = Stage(quick.input, self.network(QUICK)) if quick and quick.input else None

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r}, engine={self.engine!r}, threads={self.threads})"

    def with_min_score(self, min_score: float) -> "Model":
        """The same model, which gives no label to a picture that scores lower."""
        model = copy(self)
        model.min_score = min_score
        return model

    def with_crop(self, crop: Crop) -> "Model":
        """The same model, which sees these fractions of an upright picture, not its own crop."""
        model, new = copy(self), turned_crop(crop, self._spec.rotate)
        model._spec = replace(self._spec, crop=new)
        model.manifest = replace(self.manifest, input=model._spec)
        if self.quick:
            spec, infer = self.quick
            moved = _moved(spec.crop or WHOLE, self._spec.crop or WHOLE, new)
            model.quick = Stage(replace(spec, crop=moved), infer)
        return model

    def through(self, wrap: Callable[[Session], Session]) -> "Model":
        """The same model, with each network that takes pixels wrapped."""
        model = copy(self)
        model.infer = wrap(self.infer)
        model.quick = self.quick and Stage(self.quick.input, wrap(self.quick.infer))
        return model

    def predict(self, source: Source) -> Result:
        """Answer for a path, encoded bytes, a Pillow image or a uint8 RGB array."""
        outputs, pixels = self.look(source)
        return self.task.answer(outputs, pixels, self.min_score, self._spec)

    def look(self, source: Source) -> tuple[Outputs, Pixels]:
        """The outputs of the network that answers for this picture, and the pixels that it saw."""
        if self.quick is None:
            pixels = preprocess(source, self._spec)
            return self.infer(pixels), pixels
        spec, infer = self.quick
        decoded = decode(source, spec)
        pixels = resize(decoded, spec)
        outputs = infer(pixels)
        if self.task.passes_on(outputs):
            pixels = resize(decode_again(decoded, self._spec), self._spec)
            outputs = self.infer(pixels)
        return outputs, pixels

    @property
    def stages(self) -> list[Stage]:
        """The networks that a picture may go through, in order."""
        main = Stage(self._spec, self.infer)
        return [self.quick, main] if self.quick else [main]

    def predict_many(
        self, sources: Iterable[Source], workers: int | None = None
    ) -> Iterator[Result | Unreadable]:
        """Answer lazily, in order, on all cores. A bad picture yields `Unreadable`."""
        return answer_each(self.predict, sources, workers or self.workers)

    @property
    def workers(self) -> int:
        """How many pictures at once keep this machine's cores busy."""
        return max(1, core_count() // self.threads)

    def network(self, name: str) -> Session:
        """One of the networks that are attached to the file. It is opened on first use."""
        if name not in self._networks:
            listed = name in self.manifest.networks
            if not (content := listed and self.file.attachment(f"{name}.{self.file.format}")):
                raise ModelError(f"{self.path} has no {name}. {self.task.without_network}")
            self._networks[name] = _shared(partial(self._open, replace(self.file, content=content)))
        return self._networks[name]

    def encode(self, source: Source) -> Floats:
        """A picture as numbers: an autoencoder's code, or the main network's features."""
        return self._encoder(preprocess(source, self._spec))[CODE]

    @cached_property
    def _encoder(self) -> Session:
        if not self.task.scores_classes:
            return self.network(ENCODER)
        from edgecls.modelfile.features import open_features

        return _shared(partial(open_features, self.file, ENGINES[self.engine], self.threads))

    def decode(self, code: ArrayLike) -> Pixels:
        """The picture that an autoencoder makes of a code."""
        values, decoder = np.asarray(code, np.float32), self.network(DECODER)
        if values.shape != (self.code_size,) or not np.isfinite(values).all():
            raise OptionError(
                f"A code for this model is {self.code_size} finite numbers, and this one has "
                f"shape {values.shape}."
            )
        return as_pixels(decoder(values)[SCORES])

    @cached_property
    def code_size(self) -> int:
        return len(self.encode(np.zeros(self._spec.shape, np.uint8)))


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    engine: str | None = None,
    *,
    always_label: bool = False,
    threshold: float | None = None,
    labels: Sequence[str] | None = None,
    normalize: str | None = None,
    bgr: bool = False,
    size: int | Sequence[int] | None = None,
    center_crop: float | None = None,
) -> Model:
    """Load a `.tflite` or `.onnx` file, or the best variant in an export folder.

    `threads` work on each picture: one, unless `bench --store` found more to be faster.
    With `always_label`, a classifier labels unfamiliar pictures too. `threshold` replaces the
    score above which a picture is an anomaly. The rest are for other tools' files: `bgr` puts blue
    first, and `size` is a side, or the width and height.
    """
    if threads is not None and threads < 1:
        raise OptionError(f"threads must be at least 1, not {threads}.")
    if threshold is not None and not 0 < threshold < 1e9:
        raise OptionError(f"--threshold is a score above 0, not {threshold}.")
    path = Path(path)
    if is_scene(path):
        raise OptionError(
            f"{path} is a scene. Give one of its models, or use load_scene in Python."
        )
    if path.is_dir():
        from edgecls.modelfile.variants import choose_variant

        path, engine, threads = choose_variant(path, engine, threads)
    file = read_model_file(path)
    manifest, chosen = file.manifest, choose_engine(file, engine)
    if manifest is None:
        from edgecls.modelfile.foreign.adapter import adopt
        from edgecls.modelfile.foreign.hints import Hints

        manifest, adapt = adopt(file, chosen, Hints(labels, normalize, bgr, size, center_crop))
        manifest = _with_limits(manifest, threshold, always_label)
        return Model(file, manifest, chosen, threads or 1, adapt)
    if normalize or bgr or size or center_crop or (labels and list(labels) != manifest.task.labels):
        raise OptionError(
            f"{path} has its own labels, size, crop and normalisation, and takes RGB. "
            "Drop those options."
        )
    return Model(file, _with_limits(manifest, threshold, always_label), chosen, threads or 1)


def answer_each(
    predict: Callable[[Source], Answer], sources: Iterable[Source], workers: int
) -> Iterator[Answer | Unreadable]:
    if isinstance(sources, str | bytes | os.PathLike):
        raise OptionError("predict_many takes a list of images. For one, use predict.")
    if not isinstance(sources, Sized):  # a camera may refill its buffer while a worker reads it
        sources = (copy(s) if isinstance(s, np.ndarray | bytearray) else s for s in sources)
    return ordered_map(partial(or_unreadable, predict), sources, workers)


def _moved(part: Crop, old: Crop, new: Crop) -> Crop:
    """What lies in `new` as `part` does in `old`."""
    across, down = new[2] / old[2], new[3] / old[3]
    left, top = new[0] + (part[0] - old[0]) * across, new[1] + (part[1] - old[1]) * down
    return left, top, part[2] * across, part[3] * down


def _with_limits(manifest: Manifest, threshold: float | None, always_label: bool) -> Manifest:
    manifest.task.accept(threshold=threshold, always_label=always_label or None)
    changes: dict[str, Any] = {"threshold": threshold} if threshold else {}
    if always_label:
        changes["unfamiliar_above"] = None
    return replace(manifest, task=replace(manifest.task, **changes))


def _shared(open_session: Callable[[], Session]) -> Session:
    """A session serves one thread at a time, so keep as many as are ever wanted at once."""
    with native_logs_silenced():  # engines announce themselves once, with their first session
        idle = [open_session()]

    def run(values: Any) -> Outputs:
        try:
            session = idle.pop()  # `pop` and `append` are atomic
        except IndexError:
            session = open_session()
        outputs = session(values)
        idle.append(session)
        return outputs

    return run
