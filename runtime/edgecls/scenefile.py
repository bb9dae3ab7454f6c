"""A scene file: the TOML that names a camera, its outputs, and its regions."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, get_args

from edgecls.errors import EdgeclsError, OptionError
from edgecls.model import Model, load
from edgecls.outputs.options import PATHS, OutputOptions
from edgecls.preprocessing.spec import WHOLE, as_fractions, is_crop, is_in_pixels
from edgecls.scene import CAMERA_SIZE, Region, Scene, Size
from edgecls.streams.limits import RANGES
from edgecls.streams.names import check_address, stream_kind
from edgecls.system.files import is_scene
from edgecls.system.passwords import names_a_secret
from edgecls.system.text import read_text

MOST_REGIONS, MOST_BYTES, _LONGEST_NAME, _LONGEST_SIDE = 256, 1 << 20, 64, 65_535
_OWN_KEYS = ("model", "crop", "min_score", "hold")  # a region's others are keywords of `load`


class SceneFile(NamedTuple):
    """What one says, checked. Its paths are relative to its folder."""

    path: Path
    text: str
    options: dict[str, Any]  # `camera`, and fields of `OutputOptions`
    stated_size: Size | None  # with one, every crop is held as fractions
    regions: dict[str, dict[str, Any]]

    @property
    def size(self) -> Size:
        """The stated one, or else the usual one, unless crops in pixels reach further."""
        crops = (keys.get("crop", WHOLE) for keys in self.regions.values())
        corners = [(left + width, top + height) for left, top, width, height in crops]
        width, height = (math.ceil(max(each)) for each in zip(CAMERA_SIZE, *corners, strict=True))
        return self.stated_size or (width, height)

    def located(self, name: str) -> Path:
        return self.path.parent / os.path.expanduser(name)  # noqa: PTH111

    @property
    def local_options(self) -> dict[str, Any]:
        """With paths that hold from any folder of this machine."""
        camera = self.options.get("camera", "")
        is_file = stream_kind(camera) in ("video", "mjpeg") and not names_a_secret(camera)
        paths = self.options.keys() & {*PATHS, *(["camera"] if is_file else [])}
        return self.options | {name: str(self.located(self.options[name])) for name in paths}


class _Kind(NamedTuple):
    description: str
    fits: Callable[[Any], bool]


def _numbers(value: Any, count: int) -> bool:
    is_list = isinstance(value, list) and len(value) == count
    return is_list and all(type(n) in (int, float) and 0 <= n <= _LONGEST_SIDE for n in value)


def _number(whole: bool, low: float, high: float) -> _Kind:
    return _Kind(
        f"a {'whole ' if whole else ''}number from {low:,g} to {high:,g}",
        lambda value: type(value) in (int, int if whole else float) and low <= value <= high,
    )


def _kind_of_option(name: str, annotation: Any) -> _Kind:
    plain = (*get_args(annotation), annotation)[0]
    if name in RANGES:
        return _number(plain is int, *RANGES[name])
    return _SWITCH if plain is bool else _TEXT


_TEXT = _Kind("text in quotes", lambda v: isinstance(v, str) and v.strip() != "" and "\0" not in v)
_SWITCH = _Kind("true or false", lambda value: isinstance(value, bool))
_TABLE = _Kind("a table, as under [regions.door]", lambda value: isinstance(value, dict))
_SCENE_KEYS = {
    "camera": _TEXT,
    "size": _Kind("[WIDTH, HEIGHT] in pixels", lambda v: _numbers(v, 2) and min(v) >= 1),
    "regions": _TABLE,
    **{each.name: _kind_of_option(each.name, each.type) for each in fields(OutputOptions)},
}
_REGION_KEYS = {
    "model": _TEXT,
    "crop": _Kind(
        "[LEFT, TOP, WIDTH, HEIGHT] in pixels, or in fractions that lie within the image",
        lambda v: _numbers(v, 4) and (min(v[2:]) >= 1 if is_in_pixels(v) else is_crop(v)),
    ),
    "min_score": _SCENE_KEYS["min_score"],
    "hold": _SCENE_KEYS["hold"],
    "always_label": _SWITCH,
    "threshold": _number(False, 1e-9, 1e6),
    "labels": _Kind("a list of names", lambda v: isinstance(v, list) and all(map(_TEXT.fits, v))),
    "normalize": _TEXT,
    "bgr": _SWITCH,
    "size": _Kind(
        "[WIDTH, HEIGHT] in pixels", lambda v: _numbers(v, 2) and all(type(n) is int for n in v)
    ),
    "center_crop": _number(False, 0.01, 1),
}


def load_scene(
    path: str | os.PathLike[str],
    threads: int | None = None,
    engine: str | None = None,
    **loading: Any,
) -> Scene:
    """Load a scene file and its models, or one model as a scene. The keywords are `load`'s."""
    if not is_scene(path):
        return Scene.of(load(path, threads, engine, **loading))
    file = read_scene_file(Path(path))
    shared: dict[str, Model] = {}
    regions = []
    for name, keys in file.regions.items():
        own = {key: value for key, value in keys.items() if key not in _OWN_KEYS}
        with about_region(file, name):
            source = model_path(file, name)
            if (same := repr((source.resolve(), own))) not in shared:
                shared[same] = load(source, threads, engine, **loading | own)
        regions.append(Region(name, shared[same], *map(keys.get, _OWN_KEYS[1:])))
    scene = Scene(regions, file.path, file.local_options, file.size, file.text)
    return scene.with_min_score(file.options.get("min_score", 0))


def require_regions(scene: Scene) -> Scene:
    if not scene.regions:
        raise OptionError(
            f"{scene.path} has no regions. Add one, such as [regions.door], with its model. "
            "`edgecls serve` shows the camera, and lets you draw them."
        )
    return scene


def model_path(file: SceneFile, region: str) -> Path:
    if "model" not in file.regions[region]:
        raise OptionError('This key is missing. Add a line such as model = "runs/door".')
    return file.located(file.regions[region]["model"])


@contextmanager
def about_region(file: SceneFile, name: str) -> Iterator[None]:
    try:
        yield
    except EdgeclsError as error:
        raise OptionError(f"{file.path}: regions.{name}.model: {error}") from error


def read_scene_file(path: Path) -> SceneFile:
    try:
        options = _checked(_parsed(text := _text_of(path)), _SCENE_KEYS, "")
        size, tables = options.pop("size", None), options.pop("regions", {})
        if len(tables) > MOST_REGIONS:
            raise OptionError(
                f"regions has {len(tables)} entries, and {MOST_REGIONS} is the limit."
            )
        regions = {name: _region(name, table, size) for name, table in tables.items()}
        plain = {n: v for n, v in options.items() if not (type(v) is str and names_a_secret(v))}
        if camera := plain.pop("camera", None):
            _check_camera(camera)
        OutputOptions(**plain)
    except OptionError as error:
        raise OptionError(f"{path}: {error}") from error
    return SceneFile(path, text, options, size and (int(size[0]), int(size[1])), regions)


def _check_camera(camera: str) -> None:
    if (kind := stream_kind(camera)) is None:
        raise OptionError(
            "camera must be picamera, usb, an rtsp:// or http:// address, or a video."
        )
    try:
        if kind == "network":
            check_address(camera)
    except OptionError as error:
        raise OptionError(f"camera: {error}") from error


def _text_of(path: Path) -> str:
    if not path.is_file():
        raise OptionError("There is no such file.")
    if path.stat().st_size > MOST_BYTES:
        raise OptionError(f"It is larger than the limit of {MOST_BYTES >> 20} MiB.")
    return read_text(path)


def _parsed(text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().split("\n")[-1]
        key = re.match(r"\s*([\w-]+)\s*[=:]", line)  # its value may be a password
        raise OptionError(
            f"{f'The line for {key[1]}' if key else 'It'} is not valid TOML: {error}. Write "
            'key = "text" with straight quotes, and a path with backslashes in single quotes.'
        ) from error


def _region(name: str, table: Any, size: Size | None) -> dict[str, Any]:
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise OptionError(f"regions.{name!r} needs a name of 1 to {_LONGEST_NAME} characters.")
    if not _TABLE.fits(table):
        raise OptionError(f"regions.{name} must be {_TABLE.description}.")
    keys = _checked(table, _REGION_KEYS, f"regions.{name}.")
    if "crop" in keys:
        keys["crop"] = as_fractions(keys["crop"], size) if size else tuple(keys["crop"])
        if size and not is_crop(keys["crop"]):
            raise OptionError(f"regions.{name}.crop reaches outside size, {size[0]}×{size[1]}.")
    return keys


def _checked(table: Mapping[str, Any], kinds: Mapping[str, _Kind], prefix: str) -> dict[str, Any]:
    checked = {}
    for typed, value in table.items():
        if (key := typed.replace("-", "_")) not in kinds:  # as the flags are spelled
            raise OptionError(f"{prefix}{typed} is not a known key. {_advice(key, kinds)}")
        if key in checked:
            raise OptionError(f"{prefix}{key} is given twice.")
        if not kinds[key].fits(value):
            raise OptionError(f"{prefix}{typed} must be {kinds[key].description}.")
        checked[key] = value
    return checked


def _advice(key: str, kinds: Mapping[str, _Kind]) -> str:
    from difflib import get_close_matches

    if key in _SCENE_KEYS:
        return "Move it above the first region."
    if key in _REGION_KEYS:
        return "Put it under a region, such as [regions.door]."
    if near := get_close_matches(key.lower(), kinds, 1):
        return f"Did you mean {near[0]}?"
    return f"Choose from: {', '.join(kinds)}."
