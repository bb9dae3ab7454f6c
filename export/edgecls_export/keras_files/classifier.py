"""Taking in a Keras classifier that was trained elsewhere."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import edgecls
from edgecls.datasets import Dataset, read_dataset
from edgecls.datasets.dataset import absent
from edgecls.datasets.quality.survey import survey
from edgecls.display.numbers import listed
from edgecls.errors import DataError, ModelError, OptionError, UnknownNormalizationError
from edgecls.modelfile.foreign.inputs import sized
from edgecls.modelfile.foreign.outputs import are_probabilities
from edgecls.modelfile.labels import class_names
from edgecls.modelfile.manifest import GUESSING, Manifest, ModelWarning
from edgecls.preprocessing.normalizations import ASK_FOR_NORMALIZATION
from edgecls.preprocessing.spec import MAX_SIDE, InputSpec, centered
from edgecls.system.terminal import say
from edgecls.tasks.classification import Classification
from edgecls_export.keras_files.reading import input_shapes, read_model
from edgecls_export.subject import Subject
from edgecls_train.architectures.calls import unroll
from edgecls_train.backend import keras, layers, tf
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.data.examples import Examples, sample_of
from edgecls_train.fit.inference import outputs_of
from edgecls_train.normalization.layer import find_normalization, normalization_layer
from edgecls_train.rejection import LIMIT, fit_rejection
from edgecls_train.scenes.grouping import by_scene
from edgecls_train.tasks.answers import Answers
from edgecls_train.tasks.classification import ClassifierTraining

_MOST_PICTURES = 2000
_FEWEST_PICTURES = 8
_NORMALIZED = 25  # scaled pixels stay far under this, and centred ones reach past it both ways


@dataclass(frozen=True)
class Usage:
    """What the user says of a Keras file: the flags of `edgecls export` with these names."""

    data: str | os.PathLike[str] | None = None
    labels: Sequence[str] | None = None
    normalize: str | None = None
    bgr: bool = False
    size: int | Sequence[int] | None = None
    center_crop: float | None = None
    file_column: str | None = None
    label_column: str | None = None


def from_keras_file(path: Path, usage: Usage) -> Subject:
    network = read_model(path)
    spec = _input_spec(network, path, usage)
    shape = spec.shape[: len(input_shapes(network)[0]) - 1]
    outputs = keras.tree.flatten(network(keras.Input(shape)))
    if [len(each.shape) for each in outputs] != [2]:
        gives = [each.shape for each in outputs]
        raise ModelError(f"{path} gives {gives}. A classifier gives one score for each class.")
    if usage.data is None:
        raise OptionError(f"Give --data: images like those that {path.name} will see.")
    if not (
        normalize := usage.normalize or ("none" if _takes_raw_pixels(network, shape) else None)
    ):
        raise UnknownNormalizationError(
            f"{path.name} does not say how to normalise its input. {ASK_FOR_NORMALIZATION}."
        )
    dataset = read_dataset(
        usage.data, file_column=usage.file_column, label_column=usage.label_column
    )
    names = _class_names(usage.labels, dataset, max(2, outputs[0].shape[-1]))
    calibration, validation, labelled, variation = _pictures(dataset, names, spec)

    pixels, function = keras.Input(spec.shape, name="pixels"), find_normalization(normalize)
    x = normalization_layer(function, calibration[:8].pixels(), normalize)(pixels)
    x = _blue_first(x) if usage.bgr and normalize != "caffe" else x  # which does that by itself
    x = x if shape == spec.shape else layers.Reshape(shape)(x)
    raw = keras.Model(pixels, keras.tree.flatten(network(x))[0])
    model = keras.Model(
        pixels, _probabilities(raw, calibration[:64], path, labelled or bool(usage.labels))
    )
    training = ClassifierTraining(Classification(names, LIMIT))
    fault = Answers.of(model, validation, training).fault() if labelled else None
    ramp = np.ravel(function(np.resize(np.arange(256, dtype="f4"), spec.shape))).tobytes()
    ramp += b"bgr" if usage.bgr else b""
    ramp += repr(spec).encode() if usage.size or usage.center_crop else b""
    provenance = {
        "imported": path.name,
        # Files with other labels or another normalisation are another model's.
        "digest": hashlib.sha256(path.read_bytes() + ascii(names).encode() + ramp).hexdigest(),
        "edgecls": edgecls.__version__,
    }
    known = [each if labelled else _by_guess(model, each) for each in (calibration, validation)]
    advice = f"{fault} Check --normalize, --bgr, and the order of --labels."
    warnings = [ModelWarning(GUESSING, advice)] if fault else []
    if missing := absent(names, known[0].targets):
        message = (
            f"--data has no images of {listed(missing, 5)}, so the model may reject those as "
            "unfamiliar. Add some and export again, or run it with --always-label."
        )
        warnings.append(ModelWarning("missing-classes", message))
    manifest = Manifest(
        task=training.task,
        architecture=path.stem,
        parameters=network.count_params(),
        input=spec,
        outputs=list(training.task.outputs),
        normalization=Path(normalize).name,
        precision="fp32",
        warnings=warnings,
        provenance=provenance,
    )
    folder = path.with_name(f"{path.stem}-export")
    detector = fit_rejection(model, known[0], known[1], variation)
    return Subject(model, manifest, calibration, validation, labelled, folder, detector)


def _by_guess(model: keras.Model, examples: Examples) -> Examples:
    return replace(examples, targets=outputs_of(model, examples).argmax(axis=1))


def _input_spec(network: keras.Model, path: Path, usage: Usage) -> InputSpec:
    shapes = input_shapes(network)
    shape = [side or 0 for side in shapes[0][1:]] if len(shapes) == 1 else []
    shape += [1] * (len(shape) == 2)
    if len(shape) != 3 or shape[2] not in (1, 3) or max(shape) > MAX_SIDE:
        raise ModelError(f"{path} takes {shapes}. A classifier takes one image, channels last.")
    size, share, first = usage.size, usage.center_crop, unroll(network)[0].layer
    if not all(shape) and size is None and isinstance(first, layers.Resizing):
        size, share = (first.width, first.height), share or first.crop_to_aspect_ratio or None
    return centered(InputSpec(*sized(shape[0], shape[1], size), shape[2]), share)


def _takes_raw_pixels(network: keras.Model, shape: tuple[int, ...]) -> bool:
    """Whether the steps before its first weights are a normalisation for pixels from 0 to 255."""
    x = tf.constant([np.zeros(shape), np.full(shape, 255)], tf.float32)
    outputs = {-1: x}
    for position, call in enumerate(unroll(network)):
        if getattr(call.layer, "weights", None) and not isinstance(
            call.layer, layers.Normalization
        ):
            x = outputs[call.sources[0]]
            break
        outputs[position] = call.run(*(outputs[source] for source in call.sources))
    black, white = np.mean(x[0]), np.mean(x[1])
    return bool(black < white < _NORMALIZED or black < -_NORMALIZED < _NORMALIZED < white < 255)


def _blue_first(x: keras.KerasTensor) -> keras.KerasTensor:
    channels = x.shape[-1]
    swap = layers.Conv2D(channels, 1, use_bias=False, name="blue_first")
    x = swap(x)
    swap.set_weights([np.eye(channels)[None, None, ::-1]])
    return x


def _class_names(labels: Sequence[str] | None, dataset: Dataset, count: int) -> list[str]:
    if labels or len(dataset.labels) != count:
        return class_names(labels, count)
    names = dataset.labels if dataset.numbered else sorted(dataset.labels)
    say(f"Taking the classes in Keras's order: {listed(names)}. --labels gives another.")
    return names


def _pictures(
    dataset: Dataset, names: list[str], spec: InputSpec
) -> tuple[Examples, Examples, bool, Augmentation]:
    """Pictures to calibrate on and to verify on, whether they have its labels, and what varies."""
    try:
        splits = dataset.matched_to(names).splits
        with_labels = {name: each for name, each in splits.items() if each.targets is not None}
    except DataError:
        with_labels = {}
    if not with_labels:
        say("The images do not have the model's labels, so only agreement is verified.")
    splits = with_labels or dataset.splits
    chosen = [name for name in ("train", "val", "test") if name in splits][:2]
    samples = (sample_of(splits[name], _MOST_PICTURES, 0) for name in chosen)
    labels = names if with_labels else dataset.labels
    seen = survey(Dataset(labels, dict(zip(("train", "val"), samples, strict=False))))
    for error in seen.errors.values():
        say(f"Left out: {error}")
    readable = seen.readable_part()
    if len(readable.splits["train"]) < _FEWEST_PICTURES:
        raise DataError(f"--data needs {_FEWEST_PICTURES} images or more. A hundred are better.")
    grouping = by_scene(seen, spec, None, compare=True)
    first, *others = grouping.decoded(seen, readable, spec).values()
    by_class = first[np.argsort(first.targets, kind="stable")]
    calibration, validation = (first, others[0]) if others else (by_class[::2], by_class[1::2])
    variation = Augmentation(light=float(grouping.scenery.fixed_camera))
    return calibration.balanced_sample(len(first), 0), validation, bool(with_labels), variation


def _probabilities(
    model: keras.Model, examples: Examples, path: Path, named: bool
) -> keras.KerasTensor:
    """The model's output as a probability for each class. One output is the second of two."""
    x = model.output
    try:
        bounded = are_probabilities(outputs_of(model, examples), named)
    except ModelError as error:
        raise ModelError(f"Cannot export {path}: {error}.") from error
    if x.shape[-1] == 1:
        both = layers.Dense(2, name="both_classes")
        x = both(x)
        both.set_weights([np.array([[-1.0 * bounded, 1]]), np.array([1.0 * bounded, 0])])
    return x if bounded else layers.Softmax(name="probabilities")(x)
