import pytest

import edgecls
from edgecls.cli.commands.train import NETWORKS
from edgecls_export import export
from edgecls_train import train
from edgecls_train.architectures import ARCHITECTURES, resnet18
from edgecls_train.backbones import BACKBONES
from edgecls_train.backend import keras

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "channels", "classes", "parameters"),
    [
        ("mlp", 1, 10, 623_290),
        ("cnn", 3, 2, 1_031_318),
        ("resnet18", 3, 4, 14_215_812),
        ("autoencoder", 1, 0, 50_992),
        ("deep-autoencoder", 1, 0, 222_384),
    ],
)
def test_parameter_count_at_the_default_size(name, channels, classes, parameters):
    architecture = ARCHITECTURES[name]
    pictures = keras.Input((architecture.size, architecture.size, channels))
    assert keras.Model(pictures, architecture.build(pictures, classes)).count_params() == parameters


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_architecture_goes_from_photos_to_verified_files(name, photos, tmp_path, monkeypatch):
    # A quarter as wide. benchmarks/architectures.py trains the whole, which takes minutes.
    unit = resnet18._unit

    def narrower(x, filters, **options):
        return unit(x, filters // 4 if options else filters, **options)

    monkeypatch.setattr(resnet18, "_unit", narrower)
    shorter = {"epochs": 8} if name == "resnet18" else {}
    # Those two halve a picture many times.
    width, height = (40, 32) if name in ("tiny", "resnet18") else (20, 16)
    run = train(photos, arch=name, size=(width, height), fast=True, out=tmp_path, **shorter)
    if name == "resnet18":  # that benchmark also writes its other files
        result = export(run, formats=["tflite"])
    else:
        result = export(run, int8=True)
        assert len(result.variants) == 4
    for variant in result.variants:
        model = edgecls.load(result.folder / variant.name)
        assert model.manifest.input.shape == (height, width, 3)
        scores = edgecls.evaluate(model, photos)
        assert scores.accuracy > 0.6 if run.labels else scores.mse < 0.05


def test_the_command_line_lists_every_network():
    assert ("auto", *BACKBONES, *ARCHITECTURES) == NETWORKS
