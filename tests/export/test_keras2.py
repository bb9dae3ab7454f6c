"""The reader of Keras 2 files, against what Keras 2 itself answered: see make_keras2_files.py."""

import io
import re
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import edgecls
from edgecls.errors import ModelError
from edgecls_export import export
from edgecls_export.keras_files import keras2
from edgecls_export.keras_files.reading import read_model

pytestmark = pytest.mark.slow

STORED = zipfile.ZipFile(Path(__file__).with_name("keras2.zip"))
MODELS = [name.removesuffix(".h5") for name in STORED.namelist() if name.endswith(".h5")]
COMPARED = [name for name in MODELS if not name.startswith("refused-")]


def opened(name):
    return h5py.File(io.BytesIO(STORED.read(f"{name}.h5")))


def array(name):
    return np.load(io.BytesIO(STORED.read(f"{name}.npy")))


@pytest.mark.parametrize("name", COMPARED)
def test_it_answers_as_keras_2_did(name):
    answer = keras2.read_keras2(opened(name))(array("pixels"))
    np.testing.assert_allclose(answer, array(name), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in COMPARED if name != "blue-first"])
def test_so_does_its_keras_file(name, tmp_path):
    answer = read_model(Path(STORED.extract(f"{name}.keras", tmp_path)))(array("pixels"))
    np.testing.assert_allclose(answer, array(name), rtol=1e-4, atol=1e-4)


def test_everything_that_it_accepts_is_compared():
    configs = "".join(opened(name).attrs["model_config"] for name in COMPARED)
    for accepted, pattern in [
        (keras2.LAYERS + keras2.ONLY_FOR_TRAINING, r'"class_name": "(\w+)"'),
        (keras2.ACTIVATIONS, r'"activation": "(\w+)"'),
        (keras2.ARITHMETIC, r'"function": "[\w.]*?(\w+)"'),
    ]:
        assert set(accepted) - set(re.findall(pattern, configs)) == set()


@pytest.mark.parametrize("name", sorted(set(MODELS) - set(COMPARED)))
def test_the_rest_is_refused_by_name(name):
    with pytest.raises(ModelError, match=name.removeprefix("refused-")):
        keras2.read_keras2(opened(name))


@pytest.mark.parametrize(
    "name",
    [
        *(f"keras2/{n}" for n in ("sequential.keras", "functional.keras", "normalization.h5")),
        *(f"keras3/{n}.keras" for n in ("built", "mixed", "truedivide", "anysize")),
        *("keras3/truedivide.h5", "keras2/resnet-preprocess.h5"),
    ],
)
def test_a_file_as_people_save_it_exports_with_no_flags(name, faults, photos, tmp_path):
    source, few = faults / name, photos / "test"
    export(source, data=few, formats=["tflite"], out=tmp_path, force=True)
    model, pictures = edgecls.load(tmp_path), np.load(source.with_name("pixels.npy"))
    scores = [model.predict(each.astype(np.uint8)).probabilities for each in pictures]
    np.testing.assert_allclose(
        scores, np.load(f"{source}.npy"), atol=2e-3 if "mixed" in name else 1e-4
    )
