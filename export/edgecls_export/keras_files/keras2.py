"""Reading a Keras 2 `.h5` file, which Keras 3 often cannot: Teachable Machine's, for one.

The file is taken as data. It can name built-in layers and arithmetic, and nothing else.
"""

import inspect
import json
import operator
import re
from typing import Any

import h5py
import numpy as np

from edgecls.errors import ModelError
from edgecls_train.backend import keras, layers

Config = dict[str, Any]
Part = list[tuple[str, keras.Layer]]  # a layer, or those of a nested model, with their names

_MODELS = ("Sequential", "Functional", "Model")
# Only what tests/export/test_keras2.py compares with the stored answers of Keras 2 itself.
LAYERS = (
    *("Conv1D", "Conv2D", "Conv2DTranspose", "DepthwiseConv2D", "SeparableConv2D", "Dense"),
    *("BatchNormalization", "GroupNormalization", "LayerNormalization", "UnitNormalization"),
    *("Normalization", "Rescaling", "Resizing", "CenterCrop", "Cropping2D", "ZeroPadding2D"),
    *("AveragePooling2D", "MaxPooling2D", "GlobalAveragePooling2D", "GlobalMaxPooling2D"),
    *("MaxPooling1D", "GlobalAveragePooling1D", "GlobalMaxPooling1D", "UpSampling2D"),
    *("Activation", "ELU", "LeakyReLU", "PReLU", "ReLU", "Softmax", "Flatten", "Permute"),
    *("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract", "Reshape"),
    *("GRU", "LSTM", "SimpleRNN"),
)
ONLY_FOR_TRAINING = (
    *("Dropout", "SpatialDropout2D", "AlphaDropout", "GaussianDropout", "GaussianNoise"),
    *("RandomBrightness", "RandomContrast", "RandomFlip", "RandomRotation", "RandomTranslation"),
    *("RandomZoom", "RandomHeight", "RandomWidth", "ActivityRegularization", "Identity"),
)
ACTIVATIONS: dict[str, Any] = {
    **{name: name for name in ("linear", "relu", "relu6", "elu", "selu", "gelu", "swish")},
    **{name: name for name in ("sigmoid", "softmax", "log_softmax", "tanh", "leaky_relu", "mish")},
    **{name: name for name in ("softplus", "softsign", "exponential")},
    "hard_sigmoid": lambda x: keras.ops.clip(0.2 * x + 0.5, 0, 1),  # Keras 3's has another slope
}
ARITHMETIC = {
    "add": operator.add,
    "multiply": operator.mul,
    "subtract": operator.sub,
    "truediv": operator.truediv,
}
# Options that change no answer.
_IGNORED = re.compile(
    r"name|dtype|batch_input_shape|implementation|.*_(initializer|regularizer|constraint)"
)


def read_keras2(file: h5py.File) -> keras.Model:
    config = json.loads(file.attrs["model_config"])
    pixels = keras.Input(_input_shape(config)[1:])
    parts: dict[str, Part] = {}
    model = keras.Model(pixels, _apply_model(config, [pixels], parts))
    for name, part in parts.items():
        if any(layer.weights for _, layer in part):
            _load_weights(part, file["model_weights"][name])
    return model


def _load_weights(part: Part, group: h5py.Group) -> None:
    keys = [key.decode() if isinstance(key, bytes) else key for key in group.attrs["weight_names"]]
    by_name = [key for name, _ in part for key in keys if f"/{name}/" in f"/{key}"]
    if len(part) > 1 and sorted(by_name) == sorted(keys):
        keys, variables = by_name, [v for _, layer in part for v in layer.weights]
    else:
        # Keras 2 stores the trainable ones first, though it does not always note which those are.
        variables = [v for _, layer in part for v in layer.trainable_weights]
        variables += [v for _, layer in part for v in layer.non_trainable_weights]
    for variable, key in zip(variables, keys, strict=True):
        stored = group[key]
        if stored.file != group.file or stored.external or stored.is_virtual:
            raise ModelError("its weights lead to other files")
        variable.assign(np.reshape(stored, stored.shape or variable.shape))
    for _, layer in part:
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()  # it computes with copies of its weights


def _input_shape(config: Config) -> list[int]:
    if config["class_name"] in _MODELS:
        inner = config["config"]
        built = isinstance(inner, dict) and inner.get("build_input_shape")
        return built or _input_shape(_members(config)[0])
    return config["config"]["batch_input_shape"]


def _members(config: Config) -> list[Config]:
    inner = config["config"]
    return inner if isinstance(inner, list) else inner["layers"]


def _apply_model(config: Config, inputs: list[Any], parts: dict[str, Part]) -> Any:
    """Call each member in turn, and note in `parts` the layers that it is made of."""
    tensors: dict[str, Any] = {}
    for member in _members(config):
        name, nodes = member["config"]["name"], member.get("inbound_nodes")
        if member["class_name"] == "InputLayer":
            if tensors:
                raise ModelError("a part of it has several inputs")
            tensors[name] = inputs[0]
            continue
        if nodes and len(nodes) > 1:
            raise ModelError(f"it uses the layer {name} more than once")
        if member["class_name"] == "TFOpLambda" and nodes:
            tensors[name] = _arithmetic(member["config"]["function"], nodes[0], tensors)
        elif nodes and any(
            value for each in nodes[0] for extra in each[3:] for value in extra.values()
        ):
            raise ModelError(f"it calls the layer {name} with arguments, such as training=True")
        else:
            sources = [tensors[each[0]] for each in nodes[0]] if nodes else inputs
            tensors[name] = _apply(member, sources, parts.setdefault(name, []))
        inputs = [tensors[name]] if config["class_name"] == "Sequential" else inputs
    if config["class_name"] == "Sequential":
        return inputs[0]
    if len(ends := config["config"]["output_layers"]) != 1:
        raise ModelError(f"it has {len(ends)} outputs, and a classifier has one")
    return tensors[ends[0][0]]


def _apply(config: Config, inputs: list[Any], part: Part) -> Any:
    kind = config["class_name"]
    if kind in _MODELS:
        inner: dict[str, Part] = {}
        output = _apply_model(config, inputs, inner)
        part += [pair for member in inner.values() for pair in member]
        return output
    if kind in ONLY_FOR_TRAINING:
        return inputs[0]
    if kind not in LAYERS:
        raise ModelError(
            f"it has a {kind} layer, which edgecls does not read from a Keras 2 file. Load the "
            "model in the Keras that made it, and convert it to TFLite there"
        )
    layer = getattr(layers, kind)(**_options(kind, config["config"]))
    part.append((config["config"]["name"], layer))
    return layer(inputs[0] if len(inputs) == 1 else inputs)


def _options(kind: str, stored: Config) -> Config:
    """In Keras 3's terms."""
    options = {name: value for name, value in stored.items() if not _IGNORED.fullmatch(name)}
    if kind == "LeakyReLU":
        options["negative_slope"] = options.pop("alpha")
    if kind == "BatchNormalization" and isinstance(options["axis"], list):
        (options["axis"],) = options["axis"]
    if "Conv" in kind and options.get("groups") == 1:  # not every convolution takes it now
        del options["groups"]
    for name in options.keys() & {"activation", "recurrent_activation"}:
        if not isinstance(options[name], str) or options[name] not in ACTIVATIONS:
            raise ModelError(f"it has the activation {options[name]}, which edgecls does not read")
        options[name] = ACTIVATIONS[options[name]]
    known = {"trainable", *inspect.signature(getattr(layers, kind).__init__).parameters}
    for name, value in options.items():
        if value and (
            name not in known or name in ("stateful", "renorm") or value == "channels_first"
        ):
            raise ModelError(f"its {kind} layer has {name}={value}, which edgecls does not read")
    return {name: value for name, value in options.items() if name in known}


def _arithmetic(function: str, node: list[Any], tensors: dict[str, Any]) -> Any:
    """`preprocess_input` and hard-swish leave such calls in a model."""
    if not (operation := ARITHMETIC.get(function.rpartition(".")[2])):
        raise ModelError(f"it calls tf.{function}, which is not a layer")
    name, _, value, named = node
    first, second = value if name == "_CONSTANT_VALUE" else tensors[name], named["y"]
    is_tensor = isinstance(second, list) and isinstance(second[0], str)
    return operation(first, tensors[second[0]] if is_tensor else np.float32(second))
