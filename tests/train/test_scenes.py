import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from PIL import ExifTags, Image

import edgecls
from edgecls.datasets import Dataset, Split, read_dataset
from edgecls.datasets.quality.survey import survey
from edgecls.errors import ModelError
from edgecls.preprocessing.spec import InputSpec
from edgecls.tasks.classification import Classification
from edgecls_export import export
from edgecls_train import Settings, train
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.data.examples import Examples
from edgecls_train.data.problem import make_problem
from edgecls_train.data.splits import hold_out
from edgecls_train.scenes import looks
from edgecls_train.scenes.differences import ClassViews
from edgecls_train.scenes.expectation import doubts, expected_accuracy
from edgecls_train.scenes.grouping import Scenery, by_scene
from edgecls_train.scenes.times import taken_at
from edgecls_train.search.heads import fit_head
from edgecls_train.search.pool import make_pool
from edgecls_train.tasks import training_for
from samples import fixed_frame, write_frames, write_photos

pytestmark = pytest.mark.slow
SPEC = InputSpec(32, 32, 3)


def problem_of(folder, **settings):
    dataset = read_dataset(folder)
    task = training_for(Classification(dataset.labels))
    return make_problem(survey(dataset), task, ARCHITECTURES["tiny"], Settings(**settings))


@pytest.mark.parametrize(
    "name",
    [
        "20260501-184502-123456.jpg",
        "IMG_20260501_184502.jpg",
        "PXL_20260501_184502123.jpg",
        "cam2 2026-05-01T18.45.02.jpg",
        "WhatsApp Image 2026-05-01 at 18.45.02.jpeg",
        "DSC_0042.jpg",
    ],
)
def test_the_time_comes_from_the_name_or_from_exif(name, tmp_path):
    exif = Image.Exif()
    if "DSC" in name:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:05:01 18:45:02"}
    Image.new("RGB", (8, 8)).save(tmp_path / name, exif=exif)
    assert taken_at(tmp_path / name) == datetime(2026, 5, 1, 18, 45, 2)


def test_a_long_number_is_no_time(tmp_path):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "2099887766554433.png")
    assert taken_at(path) is None


def test_each_run_of_capture_is_one_scene_and_stays_on_one_side(tmp_path):
    for path in write_photos(tmp_path, 24).glob("*/*.jpg"):
        run, second = divmod(int(path.stem), 4)
        path.rename(path.with_stem(f"20260501-12{run:02}{second:02}-000000"))
    problem = problem_of(tmp_path, fast=True)
    assert (len(problem.validation) % 4, problem.unseen.all()) == (0, True)
    pool = make_pool(problem, 0)
    for fold in pool.folds:
        assert not set(pool.scenes[fold.training]) & set(pool.scenes[pool.judged[fold.held]])
    assert np.unique(pool.scenes, return_counts=True)[1].min() >= 4


def views_of(path, count, random):
    photo = Image.open(path).convert("RGB").resize((200, 200))
    boxes = random.uniform(0, 40, (count, 4)) + np.array([0, 0, 160, 160])
    return [np.asarray(photo.rotate(random.uniform(-6, 6)).crop(tuple(box))) for box in boxes]


@pytest.mark.parametrize(("photos_of_each", "lone"), [(1, (0, 1)), (6, ())])
def test_views_of_one_photo_are_one_scene(photos_of_each, lone, data):
    random, folders = np.random.default_rng(0), sorted(data.glob("catsdogs/train/*"))
    paths = [path for folder in folders for path in sorted(folder.iterdir())[:photos_of_each]]
    pictures = [view for path in paths for view in views_of(path, 7, random)]
    split = Split(pictures, np.arange(len(pictures)) * 2 // len(pictures))
    grouping = by_scene(survey(Dataset(["cats", "dogs"], {"train": split})), SPEC, None, True)
    assert grouping.scenery.lone == lone
    if not lone:
        assert [len(set(each)) for each in grouping.scenes.reshape(-1, 7)] == [1] * 12
        assert len(set(grouping.scenes)) == 12


def test_a_large_class_is_clustered_in_blocks(monkeypatch):
    monkeypatch.setattr(looks, "_MOST_AT_ONCE", 50)
    random = np.random.default_rng(0)
    features = random.normal(size=(80, 64)).repeat(5, axis=0) + random.normal(0, 0.05, (400, 64))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    assert 80 <= len(set(looks.cluster(features, np.arange(400) // 200))) <= 86


def test_offline_it_trains_and_says_what_it_could_not_do(photos, monkeypatch):
    def offline(_):
        raise ModelError("no connection")

    monkeypatch.setattr(looks, "feature_network", offline)
    problem = problem_of(photos)
    (warning,) = doubts(problem.scenery, problem.labels, problem.validation.targets)
    assert "may be too high" in warning.message


def test_a_head_answers_for_each_scene_as_if_it_had_never_seen_it():
    """Each scene has features of its own, and a class that they do not show."""
    random, scenes = np.random.default_rng(0), np.sort(np.arange(400) % 70)
    features = (random.normal(size=(70, 90))[scenes] + random.normal(0, 0.3, (400, 90))).astype(
        "f4"
    )
    targets = scenes % 2
    alone, together = (fit_head(features, targets, 2, s, 0.1).left_out for s in (None, scenes))
    assert np.mean(alone.argmax(axis=1) == targets) > 0.9
    assert np.mean(together.argmax(axis=1) == targets) < 0.65
    rest = fit_head(features[scenes > 0], targets[scenes > 0], 2, strength=0.1)
    refitted = features[scenes == 0] @ rest.kernel + rest.bias
    np.testing.assert_allclose(together[scenes == 0], refitted, atol=0.06)


@pytest.mark.parametrize("accuracy", [0.8, 1.0])
def test_few_scenes_make_a_wide_interval(accuracy):
    positions = np.arange(1000)
    right, targets = positions < 1000 * accuracy, positions % 2
    many, few = (expected_accuracy(right, targets, s) for s in (positions, positions // 100))
    assert many["expected_accuracy"] == few["expected_accuracy"] == pytest.approx(accuracy)
    assert accuracy - many["expected_low"] < 0.03 < 0.07 < accuracy - few["expected_low"]


@pytest.mark.parametrize(("classes", "kind"), [(4, "no-estimate"), (20, "partial-estimate")])
def test_a_class_of_one_scene_is_named(classes, kind):
    labels = [f"class {n}" for n in range(classes)]
    (warning,) = doubts(Scenery(lone=(0,)), labels, np.arange(1, classes))
    assert (warning.kind, "class 0 show one scene" in warning.message) == (kind, True)


def test_a_fixed_cameras_scenes_are_its_days_and_training_keeps_them_all(tmp_path):
    problem = problem_of(write_frames(tmp_path, 30, days=3))
    assert problem.scenery == Scenery(fixed_camera=True, dated=True)
    assert (len(set(problem.training.scenes)), problem.unseen.any()) == (3, False)
    assert (problem.mirror, problem.variation.light) == (False, 1)
    ((left, top, width, height),) = problem.parts
    assert (left + width / 2, top + height / 2) == pytest.approx((0.75, 0.25), abs=0.02)


def test_a_rare_class_keeps_a_picture_for_training_whichever_days_are_held_out():
    examples = Examples.of(np.zeros((102, 1, 1, 1), np.uint8), (np.arange(102) > 1).astype(int))
    examples = replace(examples, scenes=np.arange(102) % 20)
    assert all(0 in hold_out(examples, "ab", seed)[0].targets for seed in range(100))


def test_parts_that_are_all_needed_are_not_offered_as_a_choice():
    random, states = np.random.default_rng(0), [(False, False), (True, False), (False, True)]
    frames = np.array([fixed_frame(random, *state) for state in states * 8])
    examples = Examples.of(frames, np.arange(24) % 3)
    assert ClassViews(examples, SPEC).parts == []
    assert len(ClassViews(examples[examples.targets > 0], SPEC).parts) == 2


def test_one_class_of_near_duplicates_is_one_scene_without_any_weights(photos):
    random = np.random.default_rng(0)
    pictures = [*photos.glob("train/red/*"), *(fixed_frame(random) for _ in range(30))]
    seen = survey(Dataset(["red", "frames"], {"train": Split(pictures, np.arange(60) // 30)}))
    assert by_scene(seen, SPEC, None, compare=False).scenery == Scenery(lone=(1,))


def test_light_is_not_varied_where_it_is_the_class(tmp_path):
    assert problem_of(write_frames(tmp_path, 12, exposure=0.4)).variation.light == 0
    assert problem_of(tmp_path, light=0.5).variation.light == 0.5


@pytest.fixture
def frozen(monkeypatch):
    """No fine-tuning, which would take a minute."""
    monkeypatch.setattr("edgecls_train.search.tuning.tuner._OUTPUTS_PER_FIT", 1)


@pytest.mark.usefixtures("frozen")
def test_one_day_of_a_fixed_camera_claims_no_accuracy_and_holds_in_other_light(tmp_path, cli, page):
    data, out = write_frames(tmp_path / "data", 40, lamp=True, bag=True), tmp_path / "run"
    result = cli("train", data, "--arch", "mobilenetv4", "--size", 64, "--out", out)
    assert "%" not in result.stdout
    *_, first, second, _, _ = result.stderr.splitlines()
    assert ("cannot be estimated" in first, second.count("--crop")) == (True, 2)
    model = edgecls.load(export(out, formats=["tflite"]).folder)
    assert [each.kind for each in model.manifest.warnings] == ["no-estimate", "crop"]
    assert "expected_accuracy" not in json.loads(cli("inspect", out, "--json").stdout)["metrics"]
    assert "validation accuracy" not in cli("inspect", out).stdout
    page.goto((out / "report.html").as_uri())
    assert page.inner_text(".headline") == "No estimate"
    assert page.locator("#attention").evaluate("image => image.naturalWidth") == 640

    random = np.random.default_rng(1)
    states = [(on, on, exposure) for on in (False, True) for exposure in (0.7, 1.2)]
    labels = [model.predict(fixed_frame(random, *state)).label for state in states]
    assert labels == ["off", "off", "on", "on"]
    torn = [fixed_frame(random, lamp, not lamp) for lamp in (False, True)]
    assert [model.predict(frame).label for frame in torn] == [None, None]


@pytest.mark.usefixtures("frozen")
def test_the_search_estimates_from_whole_days(tmp_path):
    data = write_frames(tmp_path / "data", 30, days=3)
    run = train(data, arch="mobilenetv4", size=48, out=tmp_path / "run")
    assert run.metrics["expected_count"] == 60
    assert run.metrics["expected_low"] < 0.85 < run.metrics["expected_accuracy"]
    search = json.loads((run.folder / "search.json").read_text())
    winner = search["trials"][search["winner"]]
    assert winner["accuracy"] == pytest.approx(run.metrics["expected_accuracy"])
