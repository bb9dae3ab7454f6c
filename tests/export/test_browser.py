"""The manual's page, with onnxruntime-web in Chromium."""

import json

import numpy as np
import pytest
from PIL import Image

import edgecls
import webpage

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return webpage.install(tmp_path_factory.mktemp("site"))


def test_it_gives_the_runtimes_labels(weather_run, data, folder, page):
    path = weather_run.folder / "export/model.int8.onnx"
    photos = [
        *sorted(data.glob("weather/test/*/*"))[::5],
        *sorted(data.glob("grocery/test/*/*"))[:3],
    ]
    wanted = [each.label or "unfamiliar" for each in edgecls.load(path).predict_many(photos)]
    with webpage.labeller(page, folder, path) as label:
        assert np.mean(np.equal([*map(label, photos)], wanted)) >= 0.98
    assert "unfamiliar" in wanted


def test_it_turns_and_crops_as_the_model_says(exported, photos, folder, page, tmp_path):
    """Only the top right of the turned picture is green, and the rest is red."""
    red, green = (Image.open(photos / f"test/{n}/0.jpg").resize((60, 60)) for n in ("red", "green"))
    turned = np.vstack([np.hstack([red, green]), np.hstack([red, red])])
    Image.fromarray(np.rot90(turned)).save(tmp_path / "photo.png")
    was = b'"resize": "stretch-bicubic-near", "rotate": 0, "crop": null'
    now = json.dumps({"rotate": 90, "crop": [0.5, 0, 0.5, 0.5]})[1:-1].encode().rjust(len(was))
    (tmp_path / "m.onnx").write_bytes((exported / "model.int8.onnx").read_bytes().replace(was, now))
    with webpage.labeller(page, folder, tmp_path / "m.onnx") as label:
        assert label(tmp_path / "photo.png") == "green"
