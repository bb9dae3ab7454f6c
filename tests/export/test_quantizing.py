import numpy as np
import pytest

from edgecls.engines import litert
from edgecls_export.graph.fusion import fuse
from edgecls_export.int8.attempts import int8_attempts
from edgecls_export.int8.equalization import equalize
from edgecls_export.int8.ranges import calibrate
from edgecls_export.int8.repair import measure_noise, spare_worst
from edgecls_export.int8.rounding import round_weights
from edgecls_export.targets import convert
from edgecls_train.backbones import BACKBONES, build_features, load_weights
from edgecls_train.backend import keras, layers

pytestmark = pytest.mark.slow


def logits(network, examples, int8=False):
    return network.activations(network.scaled(examples.pixels()), int8)[-2].numpy()


@pytest.fixture(scope="module")
def examples(run):
    return run.load_examples("training")


@pytest.fixture(scope="module", params=BACKBONES)
def network(request):
    keras.utils.set_random_seed(0)
    backbone, (weights,) = BACKBONES[request.param], load_weights([request.param]).values()
    pixels = keras.Input((24, 24, 3))
    (features,) = build_features(backbone, weights, pixels, backbone.cuts[1:2])
    return fuse(keras.Model(pixels, layers.Dense(5, activation="softmax")(features)))


def test_equalizing_changes_the_weights_and_not_the_answers(network, examples):
    equalized = network.copy()
    equalize(equalized, examples)
    np.testing.assert_allclose(logits(equalized, examples), logits(network, examples), atol=1e-3)
    pairs = zip(equalized.steps, network.steps, strict=True)
    assert any(not np.allclose(a.kernel, b.kernel) for a, b in pairs if hasattr(a, "kernel"))


def test_rounded_weights_are_on_the_converters_grid(network, examples):
    rounded = network.copy()
    round_weights(rounded, examples)
    for step in rounded.steps:
        if hasattr(step, "kernel"):
            levels = step.kernel / step.kernel_scales()
            assert np.abs(levels - np.rint(levels)).max() < 1e-3


def test_the_int8_file_is_nearer_to_float_than_plain_quantization_is(network, examples):
    def error(quantized):
        run = litert.open_session(convert(quantized, "int8", ["tflite"])["tflite"], 1)
        difference = np.log([run(each)["scores"] for each in examples.pixels()]) - logits(
            network, examples
        )
        return difference.std(axis=1).mean()

    plain = network.copy()
    calibrate(plain, examples)
    assert error(next(int8_attempts(network, examples, None))) < 0.8 * error(plain)


def test_the_layer_that_loses_most_is_found_and_spared(network, examples):
    spoiled = network.copy()
    calibrate(spoiled, examples)
    position = [p for p, step in enumerate(spoiled.steps) if step.activation][-3]
    spoiled.steps[position].range = (0, 60 * spoiled.steps[position].range[1])
    noise = measure_noise(spoiled, examples)
    assert noise.variance.argmax() == position
    assert position in spare_worst(spoiled, noise, variance=0, most_macs=0.5)
    assert spare_worst(spoiled, noise, variance=np.inf, most_macs=0.5) == []
