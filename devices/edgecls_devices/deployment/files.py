"""The files that a board gets for a model or a scene."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from edgecls.errors import EdgeclsError
from edgecls.model import load
from edgecls.modelfile.container import ModelFile, read_model_file
from edgecls.modelfile.targets import TARGETS
from edgecls.modelfile.variants import read_chosen
from edgecls.scene import Scene
from edgecls.scenefile import SceneFile, about_region, load_scene, model_path, require_regions
from edgecls.serving.current import digest
from edgecls.system.terminal import say


class Files(NamedTuple):
    main: str  # the one that the service is given
    contents: dict[str, bytes]  # by their paths in a release
    scene: Scene  # loaded from those
    sha256: str  # as the service will report it


def files_of_model(file: ModelFile, loading: dict[str, Any]) -> Files:
    scene = Scene.of(load(file.path, **loading))
    return Files("model", {"model": file.content}, scene, digest(scene))


def files_of_scene(file: SceneFile, board: dict[str, Any], loading: dict[str, Any]) -> Files:
    """The board's copy has only the regions. The options go with the service's."""
    require_regions(load_scene(file.path, **loading))  # so that a mistake is told of the original
    contents, lines = {}, [f"size = {list(file.stated_size)}"] if file.stated_size else []
    for name, keys in file.regions.items():
        with about_region(file, name):
            model = file_for(board, model_path(file, name), loading.get("engine"))
        place = f"models/{hashlib.sha256(model.content).hexdigest()[:12]}/model.{model.format}"
        contents[place] = model.content
        lines.append(f"\n[regions.{_toml(name)}]")
        lines += (f"{key} = {_toml(value)}" for key, value in (keys | {"model": place}).items())
    main = file.path.name.encode(errors="replace").decode()
    contents[main] = "\n".join([*lines, ""]).encode()
    with tempfile.TemporaryDirectory() as folder:
        for place, content in contents.items():
            Path(folder, place).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, place).write_bytes(content)
        scene = load_scene(Path(folder, main), **loading)
        return Files(main, contents, scene, digest(scene))


def file_for(board: dict[str, Any], model: Path, engine: str | None) -> ModelFile:
    file = read_chosen(model, engine)
    if file.format == "onnx" or board["machine"] != "armv7l" or board["python"] == "3.11":
        return file
    lacking = "No TFLite engine exists for this board's system."
    twin = file.manifest and file.path.with_name(TARGETS["onnx"].file_for(file.manifest.precision))
    if not (model.is_dir() and twin and twin.exists()):
        raise EdgeclsError(f"{lacking} Deploy the .onnx file.")
    say(f"{lacking} It gets the ONNX version of {file.path.name}.")
    return read_model_file(twin)


def _toml(value: object) -> str:
    """Text, numbers and lists of them are written as in JSON."""
    return json.dumps(value, ensure_ascii=False)
