"""Reading a Keras 2 `.h5` file, which Keras 3 often cannot: Teachable Machine's, for one.

The file is taken as data. It can name built-in layers and arithmetic, and nothing else.
"""

import inspect
import json
import operator
from typing import Any

import h5py
import numpy as np

from edgecls.errors import ModelError
from edgecls_train.backend import keras, layers

Config = dict[str, Any]

_MODELS = ("Sequential", "Functional", "Model")
_RUN_CODE = ("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "Pipeline")
_ARITHMETIC = {
    "add": operator.add,
    "multiply": operator.mul,
    "subtract": operator.sub,
    "truediv": operator.truediv,
}
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")


def read_keras2(file: h5py.File) -> keras.Model:
    config = json.loads(file.attrs["model_config"])
    pixels = keras.Input(_input_shape(config)[1:])
    parts: dict[str, list[keras.Layer]] = {}
    model = keras.Model(pixels, _apply_model(config, [pixels], parts))
    for name, members in parts.items():
        # Keras 2 stores a nested model's trainable weights first.
        variables = [v for layer in members for v in layer.trainable_weights]
        variables += [v for layer in members for v in layer.non_trainable_weights]
        if variables:
            group = file["model_weights"][name]
            for variable, key in zip(variables, group.attrs["weight_names"], strict=True):
                stored = group[key]
                if stored.file != file or stored.external or stored.is_virtual:
                    raise ModelError("its weights lead to other files")
                variable.assign(np.reshape(stored, stored.shape or variable.shape))
    return model


def _input_shape(config: Config) -> list[int]:
    if config["class_name"] in _MODELS:
        inner = config["config"]
        built = isinstance(inner, dict) and inner.get("build_input_shape")
        return built or _input_shape(_members(config)[0])
    return config["config"]["batch_input_shape"]


def _members(config: Config) -> list[Config]:
    inner = config["config"]
    return inner if isinstance(inner, list) else inner["layers"]


def _apply_model(config: Config, inputs: list[Any], parts: dict[str, list[keras.Layer]]) -> Any:
    """Call each member in turn, and note in `parts` the layers that it is made of."""
    tensors: dict[str, Any] = {}
    for member in _members(config):
        name, nodes = member["config"]["name"], member.get("inbound_nodes")
        if member["class_name"] == "InputLayer":
            tensors[name] = inputs[0]
            continue
        if nodes and len(nodes) > 1:
            raise ModelError(f"it uses the layer {name} more than once")
        if member["class_name"] == "TFOpLambda" and nodes:
            tensors[name] = _arithmetic(member["config"]["function"], nodes[0], tensors)
        else:
            sources = [tensors[each[0]] for each in nodes[0]] if nodes else inputs
            tensors[name] = _apply(member, sources, parts.setdefault(name, []))
        inputs = [tensors[name]] if config["class_name"] == "Sequential" else inputs
    if config["class_name"] == "Sequential":
        return inputs[0]
    if len(ends := config["config"]["output_layers"]) != 1:
        raise ModelError(f"it has {len(ends)} outputs, and a classifier has one")
    return tensors[ends[0][0]]


def _apply(config: Config, inputs: list[Any], made: list[keras.Layer]) -> Any:
    kind = config["class_name"]
    if kind in _MODELS:
        inner: dict[str, list[keras.Layer]] = {}
        output = _apply_model(config, inputs, inner)
        made += [layer for members in inner.values() for layer in members]
        return output
    if kind.startswith("Random") and kind != "RandomCrop":
        return inputs[0]
    cls = getattr(layers, kind, None)
    if kind in _RUN_CODE or not (inspect.isclass(cls) and issubclass(cls, keras.Layer)):
        raise ModelError(f"it has a {kind} layer, whose code would have to be run")
    known = {"trainable", *inspect.signature(cls.__init__).parameters} - {"name", "dtype"}
    given = {"negative_slope": config["config"].get("alpha"), **config["config"]}
    options = {k: v for k, v in given.items() if k in known and not k.endswith(_FOR_TRAINING)}
    if kind == "BatchNormalization" and isinstance(options["axis"], list):
        (options["axis"],) = options["axis"]
    if not isinstance(activation := options.get("activation", ""), str):
        raise ModelError(f"it has an activation of its own, {activation}")
    if activation == "hard_sigmoid":  # Keras 3 has another slope under this name
        options["activation"] = lambda x: keras.ops.clip(0.2 * x + 0.5, 0, 1)
    made.append(cls(**options))
    return made[-1](inputs[0] if len(inputs) == 1 else inputs)


def _arithmetic(function: str, node: list[Any], tensors: dict[str, Any]) -> Any:
    """`preprocess_input` and hard-swish leave such calls in a model."""
    if not (operation := _ARITHMETIC.get(function.rpartition(".")[2])):
        raise ModelError(f"it calls tf.{function}, which is not a layer")
    name, _, value, named = node
    first, second = value if name == "_CONSTANT_VALUE" else tensors[name], named["y"]
    is_tensor = isinstance(second, list) and isinstance(second[0], str)
    return operation(first, tensors[second[0]] if is_tensor else np.float32(second))
