import csv
import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edgecls
from edgecls.model import Model, Stage
from edgecls.preprocessing import decode
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from edgecls.scene import outline
from edgecls.scenefile import read_scene_file
from samples import distance, encoded, pattern
from services import hook


def answers(printed):
    return [(line["region"], line["label"]) for line in map(json.loads, printed.splitlines())]


@pytest.fixture
def frame(pair, tmp_path):
    (path := tmp_path / "frame.jpg").write_bytes(pair("red", "blue"))
    return path


def test_each_region_gets_its_own_answer_in_every_form(cli, write_scene, frame):
    scene, expected = write_scene(), [("left", "red"), ("right", "blue")]
    assert answers(cli("predict", scene, frame, "--json").stdout) == expected
    assert (
        answers(cli("predict", scene, "-", "--json", stdin=frame.read_bytes()).stdout) == expected
    )
    rows = csv.DictReader(cli("predict", scene, frame, "--csv").stdout.splitlines())
    assert [(row["region"], row["label"]) for row in rows] == expected
    assert f"{frame} right: blue " in cli("predict", scene, frame).stdout
    assert [(n, r.label) for n, r in edgecls.load_scene(scene).predict(frame).items()] == expected


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "turned", "huge"])
def test_crops_are_measured_on_the_upright_picture_at_the_stated_size(kind, write_scene, frame):
    picture = Image.open(frame).resize((6400, 2400) if kind == "huge" else (960, 360))
    (exif := Image.Exif())[0x0112] = 6
    content = encoded(picture, {"huge": "BMP", "turned": "JPEG"}.get(kind, kind))
    if kind == "turned":
        content = encoded(picture.rotate(90, expand=True), "JPEG", exif=exif)
    found = edgecls.load_scene(write_scene("size = [320, 120]")).predict(content)
    assert [result.label for result in found.values()] == ["red", "blue"]


def test_a_frame_is_decoded_once_at_the_scale_of_its_smallest_region(write_scene, monkeypatch):
    scene = edgecls.load_scene(write_scene())
    side = scene.regions[0].model.manifest.input.width
    assert scene.regions[0].model.file is scene.regions[1].model.file
    frame, factors, real = encoded(pattern(1920, 1080), "JPEG"), [], decode._jpeg_pixels
    scene.predict(frame)
    monkeypatch.setattr(decode, "_jpeg_pixels", lambda *a: factors.append(a[2]) or real(*a))
    scene.predict(frame)
    assert factors == [max(factor for factor in (1, 2, 4, 8) if 120 / factor >= side)]


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_a_regions_crop_replaces_the_models_own_in_both_its_stages(rotate, model_file):
    loaded = edgecls.load(model_file)
    spec = InputSpec(24, 24, 3, rotate=rotate, crop=(0.5, 0.5, 0.25, 0.5))
    model = Model(
        loaded.file, replace(loaded.manifest, input=spec), edgecls.engines.ENGINES["litert"], 1
    )
    model.quick = Stage(replace(spec, crop=(0.5, 0.75, 0.125, 0.25)), model.infer)
    moved, picture = model.with_crop((0.1, 0.2, 0.4, 0.3)), pattern(400, 200)
    for stage, crop in zip(moved.stages, [(0, 0.5, 0.5, 0.5), None], strict=True):
        expected = preprocess(picture[40:100, 40:200], replace(spec, crop=crop))
        assert distance(preprocess(picture, stage.input), expected).max() == 0
    assert outline(moved) == pytest.approx((0.1, 0.2, 0.4, 0.3))


def test_flags_replace_the_files_options_and_a_region_keeps_its_own(cli, write_scene, frame):
    scene = write_scene("csv = true\nmin-score = 1", "min_score = 0")
    assert answers(cli("predict", scene, frame, "--json").stdout) == [
        ("left", None),
        ("right", "blue"),
    ]
    assert answers(cli("predict", scene, frame, "--json", "--min-score", 0).stdout)[0][1] == "red"


def test_paths_start_at_the_file_and_it_may_be_saved_by_notepad(
    cli, model_file, frame, tmp_path, monkeypatch
):
    shutil.copy(model_file, tmp_path / "é.tflite")
    (tmp_path / "a.mjpeg").write_bytes(frame.read_bytes() * 2)
    text = (
        'camera = "a.mjpeg"\r\n[regions."Tür"]\r\nmodel = "é.tflite"\r\ncrop = [0, 0, 0.5, 1]\r\n'
    )
    monkeypatch.chdir("/")
    for encoding in "utf-8-sig", "utf-16", "cp1252":
        (scene := tmp_path / "A.TOML").write_bytes(text.encode(encoding))
        assert answers(cli("predict", scene, "--json").stdout) == [("Tür", "red")] * 2


def test_passwords_come_from_the_environment_or_a_file(write_scene, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMERA", "rtsp://me:a@camera/1")
    monkeypatch.setenv("HOOK", "b/c")
    (tmp_path / "secret").write_text("p@ss/#%41\n")
    lines = 'camera = "env:CAMERA"\nmqtt = "mqtt://me:{file:secret}@hub"\n'
    scene = edgecls.load_scene(write_scene(lines + 'webhook = "http://me:{env:HOOK}@hub/"'))
    assert scene.settings({}) == {
        "camera": "rtsp://me:a@camera/1",
        "mqtt": "mqtt://me:p%40ss%2F%23%2541@hub",
        "webhook": "http://me:b%2Fc@hub/",
    }
    monkeypatch.delenv("HOOK")
    with pytest.raises(edgecls.EdgeclsError, match="webhook: The environment variable HOOK"):
        scene.settings({})


def test_what_is_tried_in_place_of_the_camera_reaches_none_of_the_scenes_actions(
    cli, write_scene, frame, tmp_path
):
    (clip := tmp_path / "a.mjpeg").write_bytes(frame.read_bytes() * 2)
    with hook(204) as (host, calls):
        scene = write_scene(f'camera = "usb"\nwebhook = "http://{host}"\nmqtt = "env:UNSET"')
        cli("predict", scene, frame)
        assert "mqtt, webhook: not used" in cli("predict", scene, clip).stderr
        assert calls == []
        cli("predict", write_scene(f'webhook = "http://{host}"'), clip)
        assert [call["region"] for call in calls[::2]] == ["left", "right"]


@pytest.mark.parametrize(
    ("above", "below", "told"),
    [
        ("camra = 'usb'", "", "camra is not a known key. Did you mean camera?"),
        ("camera = 0", "", "camera must be text"),
        ("camera = 'me:secret@host'", "", "camera: … is not a camera's address"),
        ("camera = 'webcam'", "", "camera must be picamera"),
        ("mqtt = 'me:secret@hub'", "", "mqtt takes an address"),
        ("mqtt = “mqtt://me:secret@hub”", "", "The line for mqtt is not valid TOML"),
        ("hold = nan", "", "hold must be a number from 0 to 86,400"),
        ("smooth = 1.5", "", "smooth must be a whole number"),
        ("fps = true", "", "fps must be a number"),
        ("min_score = 0\nmin-score = 0", "", "min_score is given twice"),
        ("size = [100, 100]", "", "regions.left.crop reaches outside size"),
        ("model = 'a'", "", "Put it under a region"),
        ("size = " + "[" * 5000, "", "not valid TOML"),
        ("", "mqtt = 'mqtt://me:secret@hub'", "regions.right.mqtt is not a known key. Move it"),
        ("", "threshold = 2", "regions.right.model: --threshold is not for a classifier"),
        ("", "[regions.left]", "not valid TOML"),
        ("", "[regions.a]", "regions.a.model: This key is missing"),
        ("", "[regions.a]\nmodel = 'runs/none'", "regions.a.model: "),
        ("", "[regions.a]\nmodel = 'yard.toml'", "is a scene"),
        ("", "[regions.a]\ncrop = '1,2,3,4'", "regions.a.crop must be [LEFT"),
        ("", "[regions.a]\ncrop = [0.5, 0, 0.6, 1]", "regions.a.crop must be"),
        ("", "[regions.a]\ncrop = [5, 5, 0, 9]", "regions.a.crop must be"),
        ("", "[regions.a]\ncrop = [-5, 5, 9, 9]", "regions.a.crop must be"),
        ("", '[regions."a\\n"]', "needs a name"),
        ("", "".join(f"[regions.r{n}]\n" for n in range(300)), "256 is the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_told_with_its_key(above, below, told, cli, write_scene, frame):
    said = cli("predict", write_scene(above, below), frame, status=2).stderr
    assert "yard.toml: " in said
    assert told in said
    assert "secret" not in said


def test_what_is_missing_is_named(cli, write_scene, photo):
    assert "name a camera" in cli("predict", write_scene(), status=2).stderr
    assert "has no regions" in cli("predict", write_scene(regions=()), photo, status=2).stderr
    small = encoded(pattern(100, 100), "JPEG")
    said = cli("predict", write_scene(), "-", stdin=small, status=1).stderr
    assert "regions.left.crop reaches outside this 100×100 image" in said


_VALUES = ["1", "-1", "inf", "true", "'a'", "''", "[]", "[1, 2]", "[1, 2, 3, 4]", "{}", "{a = 1}"]
_KEYS = [
    "camera",
    "size",
    "regions",
    "regions.a",
    "regions.a.crop",
    "regions.a.labels",
    "mqtt",
    "top",
]


@given(st.dictionaries(st.sampled_from(_KEYS), st.sampled_from(_VALUES), max_size=3))
def test_any_file_is_read_or_refused(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text("".join(f"{key} = {value}\n" for key, value in lines.items()))
    try:
        assert min(read_scene_file(path).size) >= 1
    except edgecls.EdgeclsError as error:
        assert str(path) in str(error)


def test_capture_collects_crops_before_there_is_a_model(cli, frame, tmp_path, model_file):
    (tmp_path / "a.mjpeg").write_bytes(frame.read_bytes() * 3)
    (scene := tmp_path / "s.toml").write_text(
        "camera = 'a.mjpeg'\n[regions.a]\ncrop = [0, 0, 160, 120]\n"
        "[regions.b]\ncrop = [0.5, 0, 0.5, 1]"
    )
    words = "capture", scene, "--out", tmp_path / "photos", "--label", "blue"
    assert "Use --region to say" in cli(*words, status=2).stderr
    assert "Choose from: a, b" in cli(*words, "--region", "c", status=2).stderr
    cli(*words, "--region", "b")
    saved = list(tmp_path.glob("photos/blue/*.jpg"))
    assert [Image.open(path).size for path in saved] == [(160, 120)] * 3
    assert distance(Image.open(saved[0]), np.asarray(Image.open(frame))[:, 160:]).mean() < 2


def test_what_is_saved_is_a_regions_crop_under_its_name(cli, write_scene, frame, tmp_path):
    for _ in range(2):
        cli(
            "predict",
            write_scene("min_score = 0.01", "min_score = 1"),
            frame,
            "--save",
            tmp_path / "kept",
        )
    (saved,) = tmp_path.glob("kept/*/*/*")
    assert saved.parts[-3:-1] == ("right", "blue")
    assert Image.open(io.BytesIO(saved.read_bytes())).size == (160, 120)


def test_models_of_different_tasks_and_formats_share_a_scene(
    cli, write_scene, frame, stored_export, tmp_path
):
    odd = stored_export.parent / "autoencoder"
    more = (
        f"[regions.odd]\nmodel = '{odd}'\n[regions.all]\nmodel = '{stored_export}/model.int8.onnx'"
    )
    scene = write_scene(below=more)
    printed = cli("predict", scene, frame, "--csv", "--heatmaps", tmp_path / "maps").stdout
    rows = list(csv.DictReader(printed.splitlines()))
    assert [bool(row["mse"]) for row in rows] == [False, False, True, False]
    assert [path.parent.name for path in tmp_path.glob("maps/*/*")] == ["odd"]
    (timing,) = edgecls.bench(scene, seconds=0.01)
    assert timing.engine == "litert+onnxruntime"


def test_bench_times_a_frame_that_holds_every_region(cli, write_scene, model_file):
    scene = write_scene(below=f"[regions.far]\nmodel = '{model_file}'\ncrop = [900, 600, 90, 90]")
    report = json.loads(cli("bench", scene, "--json", "--duration", 0.01, "--max-ms", 1e6).stdout)
    assert report["results"][0]["model"] == str(scene)
    assert min(report["results"][0]["stages_ms"].values()) > 0
