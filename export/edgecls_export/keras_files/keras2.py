"""Reading a Keras 2 `.h5` or `.keras` file, which Keras 3 often cannot.

The file is taken as data. It can name built-in layers and arithmetic, and nothing else.
"""

import inspect
import json
import operator
import re
from collections import Counter
from typing import Any, NamedTuple

import h5py
import numpy as np

from edgecls.errors import ModelError
from edgecls_train.backend import keras, layers

Config = dict[str, Any]


class Member(NamedTuple):
    name: str
    layer: keras.Layer
    place: str  # of its weights in a .keras file


Part = list[Member]  # a layer, or those of a nested model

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
    "bias_add": operator.add,
}
_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")
# Options that change no answer.
_IGNORED = re.compile(
    r"name|dtype|batch_input_shape|implementation|.*_(initializer|regularizer|constraint)"
)


def read_keras2(file: h5py.File) -> keras.Model:
    model, parts = _build(json.loads(file.attrs["model_config"]))
    for name, part in parts.items():
        if any(member.layer.weights for member in part):
            _load_weights([member[:2] for member in part], file["model_weights"][name])
    return _finished(model, parts)


def read_keras2_archive(config: Config, weights: h5py.File) -> keras.Model:
    """From the two members of a .keras file."""
    model, parts = _build(config)
    keys: list[str] = []
    weights.visit(keys.append)
    stored = {key.replace("\\", "/"): key for key in keys}  # as Windows wrote them
    for _, layer, place in (member for part in parts.values() for member in part):
        home = f"{place}/cell" if isinstance(layer, layers.RNN) else place
        for number, variable in enumerate(layer.weights):
            if not (key := stored.get(f"{home}/vars/{number}")):
                raise ModelError("its weights are not where Keras 2.14 puts them. Save it as .h5")
            _assign(variable, weights, key)
    return _finished(model, parts)


def _build(config: Config) -> tuple[keras.Model, dict[str, Part]]:
    pixels = keras.Input(_input_shape(config)[1:])
    parts: dict[str, Part] = {}
    return keras.Model(pixels, _apply_model(config, [pixels], parts, "layers")), parts


def _finished(model: keras.Model, parts: dict[str, Part]) -> keras.Model:
    for member in (member for part in parts.values() for member in part):
        if isinstance(member.layer, layers.Normalization):
            member.layer.finalize_state()  # it computes with copies of its weights
    return model


def _assign(variable: keras.Variable, group: h5py.Group, key: str) -> None:
    stored = group[key]
    if stored.file != group.file or stored.external or stored.is_virtual:
        raise ModelError("its weights lead to other files")
    variable.assign(np.reshape(stored, stored.shape or variable.shape))


def _load_weights(part: list[tuple[str, keras.Layer]], group: h5py.Group) -> None:
    keys = [key.decode() if isinstance(key, bytes) else key for key in group.attrs["weight_names"]]
    by_name = [key for name, _ in part for key in keys if f"/{name}/" in f"/{key}"]
    if len(part) > 1 and sorted(by_name) == sorted(keys):
        keys, variables = by_name, [v for _, layer in part for v in layer.weights]
    else:
        # Keras 2 stores the trainable ones first, though it does not always note which those are.
        variables = [v for _, layer in part for v in layer.trainable_weights]
        variables += [v for _, layer in part for v in layer.non_trainable_weights]
    for variable, key in zip(variables, keys, strict=True):
        _assign(variable, group, key)


def _input_shape(config: Config) -> list[int]:
    if config["class_name"] in _MODELS:
        inner = config["config"]
        built = isinstance(inner, dict) and inner.get("build_input_shape")
        return built or _input_shape(_members(config)[0])
    return config["config"]["batch_input_shape"]


def _members(config: Config) -> list[Config]:
    inner = config["config"]
    return inner if isinstance(inner, list) else inner["layers"]


def _apply_model(config: Config, inputs: list[Any], parts: dict[str, Part], home: str) -> Any:
    """Call each member in turn, and note in `parts` the layers that it is made of."""
    tensors: dict[str, Any] = {}
    earlier = Counter[str]()
    for member in _members(config):
        name, nodes = member["config"]["name"], member.get("inbound_nodes")
        kind = _WORD_START.sub("_", member["class_name"]).lower()
        place = f"{home}/{kind}_{earlier[kind]}" if earlier[kind] else f"{home}/{kind}"
        earlier[kind] += 1
        if member["class_name"] == "InputLayer":
            if tensors:
                raise ModelError("a part of it has several inputs")
            tensors[name] = inputs[0]
            continue
        if nodes and len(nodes) > 1:
            raise ModelError(f"it uses the layer {name} more than once")
        if member["class_name"] == "TFOpLambda" and nodes:
            tensors[name] = _arithmetic(member["config"]["function"], nodes[0], tensors)
        elif member["class_name"] == "SlicingOpLambda" and nodes:
            tensors[name] = _reversed_channels(nodes[0], tensors)
        elif nodes and any(
            value for each in nodes[0] for extra in each[3:] for value in extra.values()
        ):
            raise ModelError(f"it calls the layer {name} with arguments, such as training=True")
        else:
            sources = [tensors[each[0]] for each in nodes[0]] if nodes else inputs
            tensors[name] = _apply(member, sources, parts.setdefault(name, []), place)
        inputs = [tensors[name]] if config["class_name"] == "Sequential" else inputs
    if config["class_name"] == "Sequential":
        return inputs[0]
    if len(ends := config["config"]["output_layers"]) != 1:
        raise ModelError(f"it has {len(ends)} outputs, and a classifier has one")
    return tensors[ends[0][0]]


def _apply(config: Config, inputs: list[Any], part: Part, place: str) -> Any:
    kind = config["class_name"]
    if kind in _MODELS:
        inner: dict[str, Part] = {}
        output = _apply_model(config, inputs, inner, f"{place}/layers")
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
    part.append(Member(config["config"]["name"], layer, place))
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
    first, second = (
        value if name == "_CONSTANT_VALUE" else tensors[name],
        named.get("y", named.get("bias")),
    )
    if named.get("data_format", "NHWC") not in ("NHWC", None):
        raise ModelError(f"it calls tf.{function} with channels first")
    is_tensor = isinstance(second, list) and isinstance(second[0], str)
    return operation(first, tensors[second[0]] if is_tensor else np.float32(second))


def _reversed_channels(node: list[Any], tensors: dict[str, Any]) -> Any:
    """The `x[..., ::-1]` with which ResNet50's and VGG's `preprocess_input` put blue first."""
    said = re.sub(r"[^a-z0-9-]+", " ", json.dumps(node[3]["slice_spec"]))
    steps = re.findall(r"ellipsis|(?:start|stop|step) -?\d+|\d+", said)
    if steps != ["ellipsis", "step -1"]:
        raise ModelError("it slices a tensor, which is not a layer")
    return keras.ops.flip(tensors[node[0]], axis=-1)
