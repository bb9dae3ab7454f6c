"""A scene: one picture, and a model for each of its regions."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from edgecls.engines import Session
from edgecls.errors import OptionError, PictureError
from edgecls.model import Model, answer_each
from edgecls.preprocessing.decode import Decoded, Source, decode, decode_again, encode
from edgecls.preprocessing.orientation import turned_crop
from edgecls.preprocessing.resize import view, view_size
from edgecls.preprocessing.spec import (
    MAX_SIDE,
    NEAR_RULE,
    RESIZE_RULE,
    UPRIGHT,
    WHOLE,
    Crop,
    InputSpec,
    as_fractions,
    is_crop,
    least_size,
)
from edgecls.preprocessing.unreadable import Unreadable
from edgecls.system.passwords import with_secrets
from edgecls.tasks import Result

Size = tuple[int, int]
Answers = dict[str | None, Result]

CAMERA_SIZE = 640, 480  # enough to train any model here on
ADDRESSES = ("camera", "mqtt", "webhook")  # the options that may hold a password
_FORMATS = ("json", "csv")  # either flag replaces both
_MOST_LAYOUTS = 16


class Region(NamedTuple):
    name: str | None  # None for a model that stands alone
    model: Model
    crop: Crop | None = None  # in pixels or fractions. It replaces the model's own.
    # These two are the scene's, unless they are given.
    min_score: float | None = None
    hold: float | None = None


class _Layout(NamedTuple):
    """For pictures of one size."""

    covering: InputSpec  # a whole picture that has enough pixels for every region
    models: dict[str | None, Model]


class Scene:
    """Any number of threads may call one at once. A lone model is a scene of one unnamed region."""

    def __init__(
        self,
        regions: Sequence[Region],
        path: Path,
        options: Mapping[str, Any] | None = None,
        size: Size = CAMERA_SIZE,
        text: str = "",
    ) -> None:
        self.regions, self.path, self.options = list(regions), path, dict(options or {})
        self.size, self.text = size, text  # what a camera is asked for, and what the file says
        self.lone = regions[0].model if regions and regions[0].name is None else None
        self._layouts: dict[Size, _Layout] = {}
        deep = any(region.model.manifest.input.channels == 3 for region in regions)
        self._covering = InputSpec(1, 1, 3 if deep else 1)  # that of the last picture

    @classmethod
    def of(cls, model: "Model | Scene") -> "Scene":
        return model if isinstance(model, Scene) else cls([Region(None, model)], model.path)

    def __repr__(self) -> str:
        return f"Scene({str(self.path)!r}, regions={[region.name for region in self.regions]})"

    def region(self, name: str | None) -> Region:
        return next(region for region in self.regions if region.name == name)

    def with_min_score(self, min_score: float) -> "Scene":
        """The same scene, with this least score for the regions that have none of their own."""
        return self._with(
            lambda r: r.model.with_min_score(min_score if r.min_score is None else r.min_score)
        )

    def through(self, wrap: Callable[[Session], Session]) -> "Scene":
        """The same scene, in which each region has a wrapper of its own around each network."""
        return self._with(lambda region: region.model.through(wrap))

    def predict(self, source: Source) -> Answers:
        """Each region's answer, by its name."""
        if self.lone:
            return {None: self.lone.predict(source)}
        decoded, models = self.decode(source)
        return {name: model.predict(decoded) for name, model in models.items()}

    def predict_many(
        self, sources: Iterable[Source], workers: int | None = None
    ) -> Iterator[Answers | Unreadable]:
        return answer_each(self.predict, sources, workers or self.workers)

    def decode(self, source: Source) -> tuple[Decoded, dict[str | None, Model]]:
        """The picture, at the scale that the finest region needs, and the models set on it."""
        decoded = decode(source, guessed := self._covering)
        covering, models = self._layout(upright_size(decoded))
        if covering is not guessed:
            self._covering, decoded = covering, decode_again(decoded, covering)
        return Decoded(*decoded[:3]), models

    def models_for(self, source: Source) -> dict[str | None, Model]:
        """Each region's model, with the crop that it has in this picture."""
        return self._layout(upright_size(source)).models

    @property
    def engine(self) -> str:
        return "+".join(dict.fromkeys(region.model.engine for region in self.regions))

    @property
    def threads(self) -> int:
        return max(region.model.threads for region in self.regions)

    @property
    def has_two_stages(self) -> bool:
        return any(region.model.quick for region in self.regions)

    @property
    def workers(self) -> int:
        return min((region.model.workers for region in self.regions), default=1)

    @property
    def camera_spec(self) -> InputSpec:
        return self.lone.manifest.input if self.lone else InputSpec(*self.size[::-1], 3)

    def settings(self, flags: Mapping[str, Any], unused: Iterable[str] = ()) -> dict[str, Any]:
        """The scene's options, with their passwords, under the `flags` that were given."""
        wanted = self.options.keys() - set(unused)
        return filled_in({name: self.options[name] for name in wanted}, self.path, flags)

    def _with(self, model_of: Callable[[Region], Model]) -> "Scene":
        regions = [region._replace(model=model_of(region)) for region in self.regions]
        return Scene(regions, self.path, self.options, self.size, self.text)

    def _layout(self, size: Size) -> _Layout:
        if not (layout := self._layouts.get(size)):
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[size] = self._lay_out(size)
        return layout

    def _lay_out(self, size: Size) -> _Layout:
        models = {
            name: model.with_crop(placed(name, crop, size)) if crop else model
            for name, model, crop, *_ in self.regions
        }
        specs = [stage.input for model in models.values() for stage in model.stages]
        width, height = (max(sides) for sides in zip((1, 1), *map(least_size, specs), strict=True))
        rule = NEAR_RULE if all(spec.resize == NEAR_RULE for spec in specs) else RESIZE_RULE
        covering = InputSpec(math.ceil(height), math.ceil(width), self._covering.channels, rule)
        return _Layout(covering, models)


def upright_size(source: Source) -> Size:
    width, height = view_size(source, UPRIGHT)
    return int(width), int(height)


def placed(name: str | None, crop: Crop, size: Size) -> Crop:
    """A region's crop as fractions of a picture of this size."""
    if not is_crop(fractions := as_fractions(crop, size)):
        raise PictureError(
            f"regions.{name}.crop reaches outside this {size[0]}×{size[1]} image. If it was "
            "measured on a larger one, add that image's size = [WIDTH, HEIGHT] to the scene."
        )
    return fractions


def cut_out(source: Source, name: str | None, crop: Crop) -> bytes:
    """A region's part of a picture, as a JPEG to train its model on."""
    spec = replace(UPRIGHT, crop=placed(name, crop, upright_size(source)))
    return encode(view(source, spec, MAX_SIDE), "JPEG")


def outline(model: Model) -> Crop:
    """The fractions of an upright picture that a model sees."""
    spec = model.manifest.input
    return turned_crop(spec.crop or WHOLE, -spec.rotate)


def filled_in(options: Mapping[str, Any], path: Path, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The options of the scene file at `path`, with their passwords. `flags` replace them."""
    replaced = {*flags, *(_FORMATS if any(name in flags for name in _FORMATS) else ())}
    filled = {name: value for name, value in options.items() if name not in replaced}
    for name in filled.keys() & set(ADDRESSES):
        try:
            filled[name] = with_secrets(filled[name], path.parent)
        except OptionError as error:
            raise OptionError(f"{path}: {name}: {error}") from error
    return filled | dict(flags)
