"""Files and folders that people take for a model that edgecls can run, and what to do with each."""

import io
import zipfile
from pathlib import Path, PurePosixPath

from edgecls.system.zips import ZIP_DAMAGE

KERAS = "it is a Keras model. Give it to `edgecls export` first"
_SAVED_MODEL = (
    "it is a TensorFlow SavedModel, which is a program, and edgecls runs none from a file. Save "
    "the model as .keras, or convert it with tf.lite.TFLiteConverter.from_saved_model"
)
_PYTORCH = "it is a PyTorch file, which may hold code. Export it to ONNX with the tool that made it"
_BROWSER = "it is a TensorFlow.js model. Download the TensorFlow Lite or Keras version instead"
_TEACHABLE = " --labels labels.txt --normalize symmetric --center-crop 1"
_BY_NAME = {"saved_model.pb": _SAVED_MODEL, "model.json": _BROWSER, "data.pkl": _PYTORCH}
_BY_SUFFIX = {
    ".pb": "it is a TensorFlow graph. Convert it to TFLite or ONNX",
    ".safetensors": "it holds weights, and no network. Export the model to ONNX",
    ".mlmodel": "it is a Core ML model. Export the model to TFLite or ONNX instead",
    **dict.fromkeys((".pt", ".pth", ".ckpt"), _PYTORCH),
}


def other_file(path: Path, content: bytes) -> str | None:
    """Why it cannot be loaded, if it is something that is known."""
    if content.startswith(b"version https://git-lfs"):
        return "it is only Git LFS's pointer to the model. Fetch that with `git lfs pull`"
    if content.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
        return "it is a web page. Download the model itself, and not the page about it"
    if content.startswith(b"\x89HDF"):
        return KERAS
    if content.startswith(b"PK"):
        return _of_zip(content)
    return _BY_NAME.get(path.name) or _BY_SUFFIX.get(path.suffix.lower())


def other_folder(folder: Path) -> str | None:
    return next((why for name, why in _BY_NAME.items() if (folder / name).is_file()), None)


def _of_zip(content: bytes) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [PurePosixPath(name).name for name in archive.namelist()]
    except ZIP_DAMAGE:
        return "it is a zip file that is cut short or damaged"
    if "config.json" in names and "model.weights.h5" in names:
        return KERAS
    for name in (name for name in names if not name.startswith(".")):
        teachable = name in ("keras_model.h5", "model_unquant.tflite", "model.tflite")
        flags = _TEACHABLE if teachable and "labels.txt" in names and len(names) == 2 else ""
        if name.endswith((".tflite", ".onnx")):
            return f"it is a zip file. Unpack it, and run: edgecls predict {name} photo.jpg{flags}"
        if name.endswith((".h5", ".keras")):
            return (
                f"it is a zip file. Unpack it, and run: edgecls export {name} --data photos{flags}"
            )
    return next(
        (_BY_NAME[n] for n in names if n in _BY_NAME), "it is a zip file with no model in it"
    )
