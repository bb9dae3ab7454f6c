"""Hard-swish, swish and squeeze-excite in int8. `benchmarks/elsewhere.py` runs the whole export."""

import numpy as np
import pytest

import mobilenetv3
from edgecls import read_dataset
from edgecls.engines import litert
from edgecls.preprocessing import InputSpec
from edgecls.preprocessing.normalizations import IMAGENET_MEAN, IMAGENET_STD
from edgecls_export.graph.fusion import fuse
from edgecls_export.int8.equalization import equalize
from edgecls_export.int8.ranges import calibrate
from edgecls_export.int8.repair import measure_noise, spare_worst
from edgecls_export.targets import convert, tflite
from edgecls_train.backend import keras, layers
from edgecls_train.data.examples import Examples, decode_split, sample_of
from edgecls_train.fit.inference import outputs_of

pytestmark = pytest.mark.slow

GATES = {
    "hard-swish": layers.Activation("hard_swish"),
    "swish": layers.Activation("swish"),
    "written out": lambda x: layers.Multiply()([x, layers.ReLU(6.0)(x + 3.0) * (1 / 6)]),
}


def in_int8(model, examples, in_float=0):
    """The steps of export that matter here, with up to this share of the work in float."""
    network = fuse(model, gated=True)
    equalize(network, examples)
    calibrate(network, examples)
    if in_float:
        for position in spare_worst(network, measure_noise(network, examples[:48]), 0, in_float):
            network.steps[position].range = None
    return convert(network, "int8", ["tflite"])["tflite"]


@pytest.mark.parametrize("name", GATES)
def test_a_faint_channel_survives_beside_a_huge_one(name):
    pixels = keras.Input((4, 4, 1))
    first, last = layers.Conv2D(3, 1), layers.DepthwiseConv2D(1)
    model = keras.Model(pixels, last(GATES[name](first(layers.Rescaling(1 / 255)(pixels)))))
    first.kernel.assign(np.reshape([100, 0.1, 0.1], (1, 1, 1, 3)))
    last.kernel.assign(np.reshape([0.01, 20, 20], (1, 1, 3, 1)))
    ramps = np.resize(np.arange(256, dtype=np.uint8), (16, 4, 4, 1))
    run = litert.open_session(in_int8(model, Examples.of(ramps, np.zeros(16, np.intp))), 1)
    np.testing.assert_allclose([run(each)["scores"] for each in ramps], model(ramps), atol=0.04)


def test_mobilenetv3_keeps_its_answers_however_many_photos_calibrate_it(data):
    split = sample_of(read_dataset(data / "catsdogs").splits["train"], 712, 0)
    examples = decode_split(split, InputSpec(96, 96, 3), "photos")
    examples = examples[np.random.default_rng(0).permutation(712)]
    scale, offset = 1 / 255 / IMAGENET_STD, -IMAGENET_MEAN / IMAGENET_STD
    pixels, held = keras.Input((96, 96, 3)), examples[512:]
    normalized = layers.Rescaling(scale.tolist(), offset.tolist())(pixels)
    model = keras.Model(pixels, mobilenetv3.classifier(96, sample_of(split, 200, 1))(normalized))
    wanted, errors = outputs_of(model, held), []
    for count in 128, 512:
        content = in_int8(model, examples[:count], in_float=0.5)
        run = litert.open_session(content, 1)
        scores = np.array([run(each)["scores"] for each in held.pixels()])
        assert np.mean(scores.argmax(axis=1) == wanted.argmax(axis=1)) >= 0.95
        errors.append(np.abs(scores - wanted).mean())
    assert errors[1] < 1.25 * errors[0]
    assert tflite.xnnpack_takes_all(content)
