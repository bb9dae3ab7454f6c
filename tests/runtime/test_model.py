import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat

import numpy as np
import pytest
from PIL import Image

import edgecls
from edgecls.engines import ENGINES
from edgecls.errors import PictureError
from edgecls.modelfile.manifest import Manifest
from edgecls.modelfile.variants import store_ranking
from edgecls.system.records import RecordError

PAIRS = [(engine.name, suffix) for engine in ENGINES.values() for suffix in engine.formats]


@pytest.mark.parametrize(("engine", "suffix"), PAIRS)
def test_every_engine_labels_every_kind_of_source(engine, suffix, stored_export, photo):
    model = edgecls.load(stored_export / f"model.int8.{suffix}", engine=engine)
    image = Image.open(photo)
    for source in photo, str(photo), photo.read_bytes(), image, np.asarray(image):
        result = model.predict(source)
        assert (result.label, next(iter(result.scores.items()))) == (
            "green",
            ("green", result.score),
        )
        assert sum(result.scores.values()) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("engine", "suffix"), PAIRS)
def test_threads_can_share_a_model(engine, suffix, stored_export, photos):
    model = edgecls.load(stored_export / f"model.int8.{suffix}", engine=engine)
    paths = sorted(photos.rglob("*.jpg")) * 4
    alone = [model.predict(path).scores for path in paths]
    with ThreadPoolExecutor(6) as pool:
        assert [result.scores for result in pool.map(model.predict, paths)] == alone
    assert [result.scores for result in model.predict_many(paths, workers=3)] == alone


def test_predict_many_is_lazy(model_file, photo):
    endless = edgecls.load(model_file).predict_many(repeat(photo))
    assert [result.label for result in islice(endless, 40)] == ["green"] * 40


def test_no_answer_waits_for_a_slow_sources_next_picture(model_file, photo):
    given = []

    def camera():
        for number in range(12):
            time.sleep(0.02)
            given.append(number)
            yield photo

    lags = [
        len(given) - n for n, _ in enumerate(edgecls.load(model_file).predict_many(camera(), 2))
    ]
    assert lags == [1] * 12


def test_a_source_may_refill_one_buffer(model_file, photos):
    paths, buffer = sorted(photos.glob("test/*/*")), np.empty((480, 640, 3), np.uint8)
    frames = [np.asarray(Image.open(path).resize((640, 480))) for path in paths]

    def camera():
        for frame in frames:
            buffer[:] = frame
            yield buffer

    model = edgecls.load(model_file)
    assert [r.scores for r in model.predict_many(camera(), 2)] == [
        model.predict(f).scores for f in frames
    ]


def test_a_bad_picture_keeps_its_place_in_a_batch(model_file, photo):
    first, bad, last = edgecls.load(model_file).predict_many([photo, "absent.jpg", photo])
    assert (first.error, last.label) == (None, "green")
    with pytest.raises(PictureError, match=r"absent\.jpg"):
        _ = bad.label


def test_an_autoencoder_returns_its_picture_and_error(stored_export, photo):
    result = edgecls.load(stored_export.parent / "autoencoder").predict(photo)
    mse = np.mean((result.pixels / 255 - result.original / 255) ** 2)
    assert result.mse == pytest.approx(mse, rel=0.05)
    assert result.mse < 0.05


def test_a_folder_gives_int8_tflite_unless_this_cpu_measured_otherwise(stored_export, tmp_path):
    folder = shutil.copytree(stored_export, tmp_path / "export")
    store_ranking(
        folder,
        [("model.int8.tflite", "absent", 1, 1e-9), ("model.int8.onnx", "onnxruntime", 2, 1e-8)],
    )
    model = edgecls.load(folder)
    assert (model.path.name, model.threads) == ("model.int8.onnx", 2)
    (ranking,) = json.loads((folder / "fastest.json").read_text()).values()
    (folder / "fastest.json").write_text(json.dumps({"another CPU": ranking}))
    assert edgecls.load(folder).path.name == "model.int8.tflite"


def test_a_manifest_needs_every_field_and_a_known_version(model_file):
    manifest = edgecls.load(model_file).manifest
    stored = manifest.to_json()
    assert Manifest.from_json(stored) == manifest
    for missing in stored:
        with pytest.raises(RecordError, match=missing):
            Manifest.from_json({key: stored[key] for key in stored if key != missing})
    with pytest.raises(RecordError, match="Upgrade edgecls"):
        Manifest.from_json(stored | {"format_version": 4})
    with pytest.raises(RecordError, match="unsupported input"):
        Manifest.from_json(stored | {"input": stored["input"] | {"resize": "letterbox"}})


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_released_classifier_encodes_like_with_like(suffix, cli, stored_export, photos, tmp_path):
    out = tmp_path / "codes.npy"
    cli("encode", stored_export / f"model.int8.{suffix}", photos / "test", "--out", out)
    codes = np.load(out)
    distances = np.linalg.norm(codes[:, None] - codes, axis=2) + np.diag([np.inf] * len(codes))
    assert codes.shape[1] > 3
    assert (distances.argmin(axis=1) // 8 == np.arange(24) // 8).all()
