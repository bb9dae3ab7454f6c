"""Reading any Keras file as a float32 model with one known input. None of its code is run."""

import io
import json
import zipfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py

from edgecls.errors import ModelError
from edgecls.modelfile.foreign.others import KERAS, other_file
from edgecls_export.keras_files.keras2 import read_keras2, read_keras2_archive
from edgecls_train.backend import keras, layers

_OPERATIONS = ("keras.src.ops.numpy", "keras.src.ops.nn", "keras.src.ops.core")
_MODULES = {"Functional": "keras.src.models.functional", "Sequential": "keras"}
_HALF = ("float16", "bfloat16", "mixed_float16", "mixed_bfloat16")


def read_model(path: Path) -> keras.Model:
    try:
        model = _read_h5(path) if h5py.is_hdf5(path) else _read_archive(path)
        is_half = any(layer.compute_dtype in _HALF for layer in model._flatten_layers())
        return _in_float32(model) if is_half else model
    except Exception as error:  # Keras raises whatever a layer's constructor does
        reason = " ".join(str(error).split())[:300].rstrip(".")
        if "Lambda" in reason and "OpLambda" not in reason:
            reason = "it has a Lambda layer, whose code would have to be run. Use built-in layers"
        elif isinstance(error, LookupError) or not reason:
            reason = f"it is damaged, or laid out in a way that edgecls does not know ({error!r})"
        raise ModelError(f"Cannot load {path}: {reason}.") from error


def input_shapes(model: keras.Model) -> list[tuple[int | None, ...]]:
    """A Sequential that was saved after a bare `build` knows its input only by its config."""
    if hasattr(model, "inputs"):
        return [each.shape for each in model.inputs]
    found = (each["config"] for each in model.get_config().get("layers", [])[:1])
    return [tuple(each["batch_shape"]) for each in found if "batch_shape" in each]


def _read_archive(path: Path) -> keras.Model:
    if (reason := other_file(path, path.read_bytes())) != KERAS:
        raise ModelError(reason or "it is not a .keras or .h5 file, or a run folder")
    with zipfile.ZipFile(path) as archive:
        if json.loads(archive.read("metadata.json"))["keras_version"].startswith("2"):
            with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as weights:
                return read_keras2_archive(json.loads(archive.read("config.json")), weights)
    return keras.saving.load_model(path, compile=False, safe_mode=True)


def _read_h5(path: Path) -> keras.Model:
    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise ModelError("it holds only weights. Save the whole model with model.save")
        if not str(file.attrs.get("keras_version")).startswith("3"):
            return read_keras2(file)
        config = json.loads(file.attrs["model_config"])
    # Keras's own reader of such files takes `x / 127.5 - 1` for layers that it does not have.
    model = keras.saving.deserialize_keras_object(_mapped(config, _with_module), safe_mode=True)
    model.load_weights(path)
    return model


def _with_module(entry: dict[str, Any]) -> dict[str, Any]:
    """As a .keras file has it."""
    kind, config = entry.get("class_name"), entry.get("config")
    if not isinstance(kind, str) or "module" in entry or "name" not in (config or {}):
        return entry
    is_layer = "trainable" in (config or {}) or kind == "InputLayer"
    homes = (name for name in _OPERATIONS if not is_layer and hasattr(import_module(name), kind))
    usual = _MODULES.get(kind, "keras.layers" if hasattr(layers, kind) else None)
    return entry | {"module": next(homes, usual)}


def _in_float32(model: keras.Model) -> keras.Model:
    """Mixed precision only made training faster, and no engine has its operations."""

    def widened(entry: dict[str, Any]) -> dict[str, Any]:
        keys = ["name"] if entry.keys() == {"name"} else ["dtype"]
        return entry | {key: "float32" for key in keys if entry.get(key) in _HALF}

    config = _mapped(keras.saving.serialize_keras_object(model), widened)
    copy = keras.saving.deserialize_keras_object(config, safe_mode=True)
    copy.set_weights(model.get_weights())
    return copy


def _mapped(value: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """JSON, with each of its objects changed."""
    if isinstance(value, dict):
        return change({key: _mapped(each, change) for key, each in value.items()})
    return [_mapped(each, change) for each in value] if isinstance(value, list) else value
