"""What the page shows of a picture: the picture itself, and each region with its answer."""

import base64
import io
from collections.abc import Mapping
from typing import Any

from edgecls.arrays import Pixels
from edgecls.model import Model
from edgecls.preprocessing.decode import encode
from edgecls.preprocessing.resize import preprocess, view
from edgecls.preprocessing.spec import UPRIGHT
from edgecls.scene import Scene, outline

Results = Mapping[str | None, Any]

_LONGEST_SIDE = 960
_OVERLAY_SIDE = 320


def of_frame(scene: Scene, results: Results, picture: bytes | Pixels) -> dict[str, Any]:
    """A camera's own JPEG is passed on as it is."""
    jpeg = picture if isinstance(picture, bytes) else _upright_jpeg(picture)
    return _preview(scene, results, scene.models_for(picture), jpeg)


def of_photo(scene: Scene, results: Results, photo: bytes) -> dict[str, Any]:
    """As we decode it, which a browser may not, and with the pixels that each model was given."""
    models = scene.models_for(photo)
    preview = _preview(scene, results, models, _upright_jpeg(photo))
    for region in preview["regions"]:
        pixels = preprocess(photo, models[region["region"]].manifest.input)
        region["png"] = base64.b64encode(encode(pixels, "PNG")).decode()
    return preview


def name_of(scene: Scene) -> str:
    return _model_name(scene.lone) if scene.lone else scene.path.name


def _preview(
    scene: Scene, results: Results, models: Mapping[str | None, Model], jpeg: bytes
) -> dict[str, Any]:
    regions = [
        {
            "region": name,
            **results[name].to_json(),
            **_overlay(model, results[name]),
            "crop": outline(model),
            "model": _model_name(model),
        }
        for name, model in models.items()
        if name in results
    ]
    return {
        **(results[None].to_json() if scene.lone else {}),
        "name": name_of(scene),
        "regions": regions,
        "jpeg": base64.b64encode(jpeg).decode(),
    }


def _overlay(model: Model, result: Any) -> dict[str, str]:
    if result.guess is None or not (layer := model.task.overlay(result, _OVERLAY_SIDE)):
        return {}
    layer.save(file := io.BytesIO(), "PNG", compress_level=1)
    return {"heat": base64.b64encode(file.getvalue()).decode()}


def _upright_jpeg(picture: bytes | Pixels) -> bytes:
    return encode(view(picture, UPRIGHT, _LONGEST_SIDE), "JPEG")


def _model_name(model: Model) -> str:
    """Its file's name is often the same from one run to the next, and its date is not."""
    folders = [name for name in model.path.absolute().parts[1:-1] if name != "export"]
    name = "/".join([*folders[-1:], model.path.name]).encode(errors="replace").decode()
    trained = str(model.manifest.provenance.get("trained", ""))[:16].replace("T", " ")
    return f"{name}, trained {trained} UTC" if trained else name
