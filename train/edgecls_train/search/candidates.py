"""The networks that the search chooses among."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgecls.preprocessing.resize import view_size
from edgecls.preprocessing.spec import Crop, InputSpec
from edgecls_devices import Estimate, Memory, NetworkWork, PhotoWork, Speed
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backbones import BACKBONES
from edgecls_train.backend import keras
from edgecls_train.data.problem import Problem
from edgecls_train.memory import estimate_memory
from edgecls_train.settings import Settings
from edgecls_train.work import network_work, preprocessing_work, typical_photos

FROM_SCRATCH = "tiny"
MIDDLE: Crop = (0.125, 0.125, 0.75, 0.75)  # where most photos have their subject

_LEAST_LARGEST = 128
_FAST_SIZES = (64, 128)
_MICRO_SIZES = (32, 48, 64, 72, 80, 96, 112, 128, 160)  # closer, since RAM decides between them
_NO_MEMORY = Memory(0, 0)
# With fewer pixels or layers, a network may still tell its classes apart, but not other photos.
# A quick network can have fewer pixels, since it passes on whatever it doubts.
_LEAST_SIZE_TO_REJECT, _FEWEST_CUTS_TO_REJECT = 96, 3
_LEAST_TUNED_SIZE_TO_REJECT = 128  # fine-tuning makes it forget what other photos are like


@dataclass(frozen=True)
class Candidate:
    """A network at one input size. A backbone's head reads the features pooled at `cuts`."""

    network: str
    cuts: tuple[str, ...]
    spec: InputSpec
    work: NetworkWork
    estimate: Estimate
    middle: bool = False  # it sees only `MIDDLE`, and so needs a network behind it that sees all
    decoded_values: float = 0.0
    decoding_ms: float = 0.0
    coarse: bool = False  # it has so few pixels that it can only be a frozen, quick network
    rejects_if_tuned: bool = True  # if not, it can then only be a quick network
    memory: Memory = _NO_MEMORY  # estimated, and only for a microcontroller
    fits: bool = True  # one that does not is tried to show what the limit costs

    @property
    def stands_alone(self) -> bool:
        return self.fits and not (self.middle or self.coarse)

    @property
    def ms(self) -> float:
        return self.estimate.ms

    def ms_after(self, first: "Candidate") -> float:
        """Photos are not decoded again if both take them at the same scale."""
        return self.ms - (self.decoding_ms if first.decoded_values == self.decoded_values else 0)

    @property
    def is_whole(self) -> bool:
        """Whether it has all its network's layers."""
        return not self.cuts or self.cuts[-1] == BACKBONES[self.network].cuts[-1]

    @property
    def architecture(self) -> str:
        if not self.cuts:
            return self.network
        names = [unit.name for unit in BACKBONES[self.network].units]
        depth = names.index(self.cuts[-1]) + 1
        return self.network + (f", {depth} of {len(names)} layers" if depth < len(names) else "")

    @property
    def view(self) -> str:
        width, height = self.spec.width, self.spec.height
        size = f"{width if width == height else f'{width}×{height}'} px"
        return f"{size} of the middle" if self.middle else size

    def __str__(self) -> str:
        return f"{self.architecture}, {self.view}"


def list_candidates(
    problem: Problem,
    extractors: Mapping[str, keras.Model],
    settings: Settings,
    speed: Speed,
    two_stages: bool,
) -> list[Candidate]:
    auto, networks = settings.arch == "auto", []
    tiny = _may_be_tiny(problem, settings, speed)
    for name, extractor in extractors.items():
        cuts = BACKBONES[name].cuts
        features = dict(zip(cuts, extractor.outputs, strict=True))
        specs = [*_inputs(name, problem, settings, speed, two_stages)]
        choices = _cut_choices(cuts, tiny)
        for chosen in choices if auto else [(cuts[-1],)]:
            model = keras.Model(extractor.input, [features[cut] for cut in chosen])
            networks += [(name, chosen, spec, model) for spec in specs]
    if auto and problem.small and not settings.fast:
        model = ARCHITECTURES[FROM_SCRATCH].model(FROM_SCRATCH, problem.spec, len(problem.labels))
        networks.append((FROM_SCRATCH, (), problem.spec, model))

    photos = typical_photos(problem.training.originals() + problem.validation.originals())
    photo_work = {spec: preprocessing_work(photos, spec) for spec in {n[2] for n in networks}}
    candidates = [
        replace(
            costed(name, chosen, spec, model, photo_work[spec], speed),
            middle=spec.crop != problem.spec.crop,
            coarse=two_stages and not tiny and spec.width < _LEAST_SIZE_TO_REJECT,
            rejects_if_tuned=tiny or not two_stages or spec.width >= _LEAST_TUNED_SIZE_TO_REJECT,
        )
        for name, chosen, spec, model in networks
    ]
    if not speed.memory:
        return candidates
    sized = []
    for candidate, (_, _, spec, model) in zip(candidates, networks, strict=True):
        needed = estimate_memory(model, spec.shape, len(problem.labels), bool(candidate.cuts))
        sized.append(replace(candidate, memory=needed, fits=speed.memory.holds(needed)))
    if not any(each.fits for each in sized):
        return sized
    unlimited = max(sized, key=lambda each: (each.spec.width, each.is_whole))
    return [each for each in sized if each.fits or each is unlimited]


def costed(
    name: str,
    cuts: tuple[str, ...],
    spec: InputSpec,
    model: keras.Model,
    photo: PhotoWork,
    speed: Speed,
) -> Candidate:
    work = network_work(model, spec.height, spec.width)
    estimate = speed.estimate(work, photo)
    decoding_ms = estimate.ms - speed.estimate(work, replace(photo, encoded_bytes=0)).ms
    return Candidate(name, cuts, spec, work, estimate, False, photo.decoded_values, decoding_ms)


def _inputs(
    name: str, problem: Problem, settings: Settings, speed: Speed, two_stages: bool
) -> Iterator[InputSpec]:
    backbone, spec = BACKBONES[name], problem.spec
    if settings.size:
        yield spec
        return
    sizes = [*backbone.sizes, *backbone.slow_sizes]
    if speed.memory:
        sizes = [*_MICRO_SIZES[: 3 if settings.fast else None]]
    elif settings.arch != "auto":
        sizes = sizes[-1:]
    elif settings.fast:
        sizes = [*_FAST_SIZES]
    elif settings.seeks_speed and not settings.weights:
        sizes = [*backbone.sizes]
    least = 0 if _may_be_tiny(problem, settings, speed) else _LEAST_SIZE_TO_REJECT
    largest = np.inf
    if problem.small or problem.scenery.fixed_camera:  # more pixels would show nothing more
        largest = max(_LEAST_LARGEST, *view_size(problem.training[:1].originals()[0], spec))
    for size in [size for size in sizes if least <= size <= largest] or sizes[:1]:
        yield replace(spec, height=size, width=size)
    if two_stages and not problem.small:
        left, top, across, down = spec.crop or (0, 0, 1, 1)
        x, y, width, height = MIDDLE
        crop = left + x * across, top + y * down, width * across, height * down
        for size in backbone.middle_sizes:
            yield replace(spec, height=size, width=size, crop=crop)
            if size < least:
                yield replace(spec, height=size, width=size)


def _cut_choices(cuts: Sequence[str], shallow: bool) -> list[tuple[str, ...]]:
    """Each depth, with all before it: their colours, textures and parts cost next to nothing."""
    first = 1 if shallow else _FEWEST_CUTS_TO_REJECT
    return [tuple(cuts[:count]) for count in range(first, len(cuts) + 1)]


def _may_be_tiny(problem: Problem, settings: Settings, speed: Speed) -> bool:
    """Other things are plainly unlike digits or a fixed view, and a limit leaves no choice."""
    plain = problem.small or problem.scenery.fixed_camera
    return plain or settings.fast or settings.budget_ms is not None or bool(speed.memory)
