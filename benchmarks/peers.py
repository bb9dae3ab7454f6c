"""The baseline's pipeline: OpenCV, and MobileNetV2 at 224 px with a fitted linear head, in int8."""

import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from edgecls import read_dataset
from edgecls.engines import litert
from edgecls.modelfile.container import seal
from edgecls.modelfile.manifest import Manifest
from edgecls.preprocessing.spec import NEAR_RULE, InputSpec
from edgecls.system.native_logs import native_logs_silenced
from edgecls.tasks.classification import Classification
from edgecls_export.graph.fusion import fuse
from edgecls_export.int8.ranges import calibrate
from edgecls_export.targets import convert, tflite
from edgecls_train.backbones import BACKBONES, build_features, load_weights
from edgecls_train.backend import keras, layers, tf
from edgecls_train.data.examples import Examples, balanced_order
from edgecls_train.fit.inference import outputs_of
from edgecls_train.work import network_work

sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports to Intel
import openvino  # noqa: E402

SIZE = 224
MOST_PICTURES = 10_000
cv2.setNumThreads(1)


def write_int8(model, path, calibration=None):
    """Quantize plainly and without verifying: on noise, if there are no pictures."""
    spec = InputSpec(*model.input_shape[1:], NEAR_RULE)
    if calibration is None:
        noise = np.random.default_rng(0).integers(0, 256, (2, *spec.shape), np.uint8)
        calibration = Examples.of(noise, np.zeros(2, int))
    network = fuse(model)
    calibrate(network, calibration)
    labels = [str(number) for number in range(model.output_shape[-1])]
    work = asdict(network_work(model, spec.height, spec.width))
    manifest = Manifest(
        task=Classification(labels),
        architecture=model.name,
        parameters=0,
        input=spec,
        outputs=["scores"],
        normalization="",
        precision="int8",
        work=work,
    )
    content = tflite.with_manifest(convert(network, "int8", ["tflite"])["tflite"], manifest, {})
    path.write_bytes(seal(content))
    return path


def as_bytes(picture):
    """A data set's picture as a file's bytes. Arrays become PNG."""
    if isinstance(picture, Path):
        return picture.read_bytes()
    return cv2.imencode(".png", picture[..., ::-1])[1].tobytes()


def baseline_pixels(photo):
    picture = cv2.imdecode(np.frombuffer(photo, np.uint8), cv2.IMREAD_COLOR_RGB)
    return cv2.resize(picture, (SIZE, SIZE))


def train_baseline(data, path):
    split = read_dataset(data).splits["train"]
    chosen = balanced_order(split.targets, seed=0)[:MOST_PICTURES]
    with tempfile.TemporaryFile() as file:
        store = np.memmap(file, np.uint8, "w+", shape=(len(chosen), SIZE, SIZE, 3))
    for row, position in enumerate(chosen):
        store[row] = baseline_pixels(as_bytes(split.pictures[position]))
    examples = Examples.of(store, split.targets[chosen])

    pixels, (weights,) = keras.Input((SIZE, SIZE, 3)), load_weights(["mobilenetv2"]).values()
    (features,) = build_features(BACKBONES["mobilenetv2"], weights, pixels, ["conv_head"])
    fitted = LogisticRegression(max_iter=500, class_weight="balanced")
    fitted.fit(outputs_of(keras.Model(pixels, features), examples), examples.targets)
    kernel, bias = fitted.coef_.T, fitted.intercept_
    if len(bias) == 1:
        kernel, bias = np.hstack([-kernel, kernel]) / 2, np.r_[-bias, bias] / 2
    head = layers.Dense(len(bias), activation="softmax")
    model = keras.Model(pixels, head(features))
    head.set_weights([kernel, bias])
    path.write_bytes(_stock_int8(model, examples[:200]))
    write_int8(model, path.with_suffix(".edgecls.tflite"), examples)
    return path


def _stock_int8(model, examples):
    """TensorFlow's own full-integer quantization, with uint8 pixels in."""
    function = tf.function(model).get_concrete_function(tf.TensorSpec((1, SIZE, SIZE, 3)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([p[None].astype("f4")] for p in examples.pixels())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = tf.uint8
    with native_logs_silenced():
        return converter.convert()


def openvino_session(path):
    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    entrance = request.get_input_tensor().data[0]

    def run(pixels):
        entrance[...] = pixels
        return request.infer(share_outputs=True)[0][0]

    return run


def litert_session(path):
    session = litert.open_session(path.read_bytes(), 1)
    return lambda pixels: session(pixels).popitem()[1]


def baseline_pipelines(path):
    """Functions from a photo's bytes to its class number."""
    with native_logs_silenced():
        sessions = {
            "LiteRT": litert_session(path),
            "OpenVINO": openvino_session(path),
            "our export": litert_session(path.with_suffix(".edgecls.tflite")),
        }
    return {
        name: lambda photo, run=run: run(baseline_pixels(photo)).argmax()
        for name, run in sessions.items()
    }
