import os
import subprocess
import sys

import numpy as np
import pytest

import edgecls
from edgecls.preprocessing.resize import preprocess
from processes import program

pytestmark = pytest.mark.slow

CLASSIFY = """
import sys
import mediapipe, numpy
from mediapipe.tasks.python import BaseOptions, vision

options = vision.ImageClassifierOptions(BaseOptions(model_asset_path=sys.argv[1]))
with vision.ImageClassifier.create_from_options(options) as classifier:
    for pixels in numpy.load(sys.argv[2]):
        result = classifier.classify(mediapipe.Image(mediapipe.ImageFormat.SRGB, pixels))
        best = result.classifications[0].categories[0]
        print(best.category_name, best.score, result.classifications[1].categories[0].score)
"""


@pytest.mark.skipif("EDGECLS_EVERYTHING" not in os.environ, reason="needs EDGECLS_EVERYTHING")
def test_mediapipe_gives_our_labels_for_weather(data, weather_run, tmp_path):
    """It has an environment of its own, for its pins, and no network, since it reports usage."""
    uv, environment = [sys.executable, "-m", "uv", "-q"], tmp_path / "environment"
    subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True)
    subprocess.run([*uv, "pip", "install", "--python", environment, "mediapipe==1.5.0"], check=True)
    model = edgecls.load(weather_run.folder / "export/model.int8.tflite")
    photos = sorted(data.glob("weather/test/*/*"))
    np.save(tmp_path / "pixels.npy", [preprocess(photo, weather_run.input) for photo in photos])

    offline = [program("unshare"), "--map-root-user", "--net", environment / "bin/python"]
    command = [*offline, "-c", CLASSIFY, model.path, tmp_path / "pixels.npy"]
    labels, scores, unfamiliarity = zip(
        *map(str.split, subprocess.check_output(command, text=True).splitlines()), strict=True
    )
    ours = list(model.predict_many(photos))
    assert list(labels) == [result.guess for result in ours]
    assert np.abs(np.float32(scores) - [result.score for result in ours]).max() < 0.05
    assert np.float32(unfamiliarity) == pytest.approx([r.unfamiliarity for r in ours], abs=0.05)
