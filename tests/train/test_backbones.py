import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from edgecls.errors import ModelError, OptionError
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from edgecls_train.backbones import BACKBONES, build_features, load_weights
from edgecls_train.backbones.teacher import TEACHER, build_teacher
from edgecls_train.backbones.weights import hub_weights
from edgecls_train.backend import keras

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", BACKBONES)
def test_with_its_imagenet_head_each_names_real_pictures(name, data):
    backbone, weights, folder = BACKBONES[name], load_weights([name])[name], data / "models/coral"
    pixels = keras.Input((224, 224, 3))
    model = keras.Model(pixels, *build_features(backbone, weights, pixels, backbone.cuts[-1:]))
    pictures = [
        preprocess(folder / f"{n}.bmp", InputSpec(224, 224, 3)) for n in ("cat", "sunflower")
    ]
    features = model(np.array(pictures, np.float32)).numpy()
    logits = features @ weights["classifier.weight"].T + weights["classifier.bias"]
    labels = (folder / "imagenet_labels.txt").read_text().splitlines()[1:]  # after "background"
    cat, flower = (labels[best] for best in logits.argmax(axis=1))
    assert "Egyptian cat" in cat
    assert "daisy" in flower  # ImageNet has no sunflower


def test_the_teacher_tells_cats_from_dogs_by_a_few_examples(data):
    folders = sorted((data / "catsdogs/train").iterdir())
    photos = [photo for folder in folders for photo in sorted(folder.iterdir())[:16]]
    pixels = np.array([preprocess(photo, InputSpec(112, 112, 3)) for photo in photos])
    features = build_teacher(hub_weights(TEACHER), 112)(pixels).numpy().reshape(2, 16, -1)
    towards_dogs = np.diff(features[:, :8].mean(axis=1), axis=0)[0]
    cats, dogs = (features[:, 8:] - features[:, :8].mean(axis=(0, 1))) @ towards_dogs
    assert (cats < 0).sum() + (dogs > 0).sum() >= 15


def test_a_grey_backbone_answers_as_the_colour_one_does_to_grey():
    backbone, weights = BACKBONES["mobilenetv4"], load_weights(["mobilenetv4"])["mobilenetv4"]
    grey, answers = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 1)), []
    for channels in 1, 3:
        pixels = keras.Input((32, 32, channels))
        model = keras.Model(pixels, *build_features(backbone, weights, pixels, backbone.cuts[:1]))
        answers.append(model(grey.repeat(channels, axis=3)))
    np.testing.assert_allclose(*answers, atol=1e-3)


def test_a_weights_file_is_recognised_by_its_layers(tmp_path):
    file = str(tmp_path / "weights.safetensors")
    save_file(load_weights(["mobilenetv2"])["mobilenetv2"], file)
    assert list(load_weights(list(BACKBONES), file)) == ["mobilenetv2"]
    with pytest.raises(OptionError, match="does not hold timm's weights for efficientnet-lite0"):
        load_weights(["efficientnet-lite0"], file)
    with pytest.raises(ModelError, match="safetensors"):
        load_weights(list(BACKBONES), __file__)


def test_weights_with_another_hash_are_refused():
    with pytest.raises(ModelError, match="checksum"):
        hub_weights(BACKBONES["mobilenetv4"].published._replace(sha256="0" * 64))


def test_with_no_network_and_no_cache_it_names_the_ways_on(photos, tmp_path):
    with socket.socket() as deaf:  # a port of ours that refuses connections
        deaf.bind(("127.0.0.1", 0))
        hub = {
            "HF_HUB_CACHE": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}",
        }
        command = [sys.executable, "-m", "edgecls", "train", photos, "--out", tmp_path / "run"]
        result = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    assert result.returncode == 1
    assert all(way in result.stderr.splitlines()[-1] for way in ("--weights", "--arch cnn"))
    assert not (tmp_path / "run").exists()
