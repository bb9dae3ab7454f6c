"""A defect detector, from good parts to the page and the boards."""

import io
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import edgecls
from edgecls.errors import DataError, OptionError
from edgecls.preprocessing.spec import InputSpec
from edgecls_devices import Estimate, find_profile
from edgecls_devices.emulation import prepare
from edgecls_train import train
from edgecls_train.data.examples import Examples
from edgecls_train.defects import search
from edgecls_train.defects.candidates import SHALLOW
from edgecls_train.defects.fitting import Maps, fit_distance
from edgecls_train.defects.painting import KINDS, painted
from edgecls_train.defects.scoring import highest
from edgecls_train.defects.trials import Trial, folds
from edgecls_train.settings import Settings
from samples import encoded, part
from services import served

HOLE = 42 / 120, 40 / 80


def holds(box, x, y):
    return box[0] < x < box[0] + box[2] < 0.6 and box[1] < y < box[1] + box[3]


@pytest.fixture(params=["tflite", "onnx"])
def model(request, detector):
    return edgecls.load(detector.folder / f"export/model.int8.{request.param}")


def test_good_parts_alone_make_a_detector_that_finds_each_kind_and_its_place(model, parts):
    scores = edgecls.evaluate(model, parts)
    assert (scores.auroc, scores.good_count) == (1, 12)
    assert scores.false_alarms < 0.1
    assert {name: kind["detected"] for name, kind in scores.kinds.items()} == {
        "hole": 1,
        "scratch": 1,
    }
    assert scores.pixel_auroc > 0.97
    assert holds(model.predict(parts / "test/hole/0.png").box, *HOLE)
    assert model.manifest.input.width > model.manifest.input.height


def test_a_dead_camera_passes_no_part(model):
    noise = np.random.default_rng(0).integers(0, 256, (80, 120, 3), np.uint8)
    frames = noise, *(np.full_like(noise, level) for level in (0, 55, 128, 255))
    assert {model.predict(frame).label for frame in frames} == {"anomaly"}


def test_the_run_says_how_sure_its_threshold_is(detector, cli):
    assert "2.5% (95% interval 0.3% to 1" in next(detector.figures())
    assert "held-out good images" in cli("inspect", detector.folder).stdout
    report = (detector.folder / "report.html").read_text()
    assert all(word in report for word in ("<td>hole</td>", "Defects found", "the true rate"))


def test_evaluate_lists_mistakes_and_takes_a_flat_folder_as_good(detector, parts, cli):
    said = cli("evaluate", detector.folder, parts, "--threshold", 1000).stdout
    assert "hole, got normal" in said
    assert "detected 0.0% of 12 defective images" in said
    flat = json.loads(cli("evaluate", detector.folder, parts / "test/hole", "--json").stdout)
    assert (flat["false_alarms"], "auroc" in flat) == (1, False)


def test_a_broken_mask_is_left_out(model, parts, tmp_path):
    data = shutil.copytree(parts, tmp_path / "parts")
    (data / "ground_truth/hole/0_mask.png").write_bytes(b"nothing")
    assert edgecls.evaluate(model, data).pixel_auroc > 0.97


def test_in_a_scene_one_faulty_frame_changes_the_label(detector, parts, tmp_path):
    kinds = ["good"] * 3 + ["hole"] + ["good"] * 3
    pictures = (Image.open(parts / f"test/{kind}/0.png") for kind in kinds)
    frames = (encoded(each, "JPEG", quality=100, subsampling=0) for each in pictures)
    (tmp_path / "belt.mjpeg").write_bytes(b"".join(frames))
    (tmp_path / "line.toml").write_text(f"[regions.belt]\nmodel = '{detector.folder}'\n")
    seen = edgecls.watch(edgecls.load_scene(tmp_path / "line.toml"), tmp_path / "belt.mjpeg")
    assert [each.label for each in seen if each.changed] == ["normal", "anomaly", "normal"]


def test_the_map_is_centred_on_a_defect(model, parts):
    good, hole = (parts / f"test/{kind}/0.png" for kind in ("good", "hole"))
    scores = model.predict(hole).map_at(120, 80) - model.predict(good).map_at(120, 80)
    assert np.argwhere(scores > 0.7 * scores.max()).mean(axis=0) == pytest.approx((40, 42), abs=3)


def test_heat_maps_are_drawn_over_the_photo(detector, parts, cli, tmp_path):
    photos = (parts / f"test/{kind}/0.png" for kind in ("good", "hole"))
    cli("predict", detector.folder, *photos, "--heatmaps", tmp_path / "maps")
    drawn = Image.open(tmp_path / "maps/hole-0.png")
    assert drawn.size == (384, 256)
    assert drawn.getpixel((round(384 * HOLE[0]), 128))[0] > 120 > drawn.getpixel((370, 20))[0]


def test_a_scene_and_its_page_put_the_box_in_the_whole_picture(detector, parts, page, tmp_path):
    both = Image.new("RGB", (240, 80))
    for left, kind in (0, "good"), (120, "hole"):
        both.paste(Image.open(parts / f"test/{kind}/0.png"), (left, 0))
    both.save(tmp_path / "both.png")
    regions = (
        f"[regions.{name}]\nmodel = '{detector.folder}'\ncrop = [{left}, 0, 120, 80]\n"
        for name, left in (("left", 0), ("right", 120))
    )
    (tmp_path / "line.toml").write_text("".join(regions))
    with served(tmp_path / "line.toml") as service:
        page.goto(service.url)
        page.set_input_files("#file", tmp_path / "both.png")
        expect(page.locator(".label")).to_have_text(["normal", "anomaly"])
        expect(page.locator(".defect")).to_be_visible()
        box, stage = (page.locator(each).bounding_box() for each in (".defect", "#stage"))
        middle = (box["x"] + box["width"] / 2 - stage["x"]) / stage["width"]
        assert middle == pytest.approx(0.5 + HOLE[0] / 2, abs=0.04)
        shown = Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB")
        assert shown.getpixel((round(middle * shown.width), shown.height // 2))[0] > 120


@pytest.mark.skipif("EDGECLS_EMULATE" not in os.environ, reason="needs EDGECLS_EMULATE")
@pytest.mark.parametrize("board", ["pi4", "pi-32bit", "pi-32bit-trixie"])
def test_a_board_finds_the_same_defect(board, detector, parts):
    emulator, photo = prepare(find_profile(board)), parts / "test/hole/0.png"
    words = emulator.python("-m", "edgecls", "predict", str(detector.folder), str(photo), "--json")
    there = json.loads(subprocess.check_output(words, env=emulator.environment))
    assert there["score"] == pytest.approx(edgecls.load(detector.folder).predict(photo).score, 0.1)
    assert holds(there["box"], *HOLE)


def test_from_keeps_the_network_and_learns_only_confirmed_defects(detector, parts, tmp_path, cli):
    data = shutil.copytree(parts / "train", tmp_path / "data")
    shutil.copytree(parts / "test/hole", data / "hole")
    shutil.copytree(parts / "test/good", data / "OK")
    cli("predict", detector.folder, parts / "test/scratch", "--save", tmp_path / "saved")
    assert any(tmp_path.glob("saved/anomaly/**/*.png"))
    both = [data, tmp_path / "saved"]
    run = train(both, start_from=detector.folder, false_alarms=0.1, fast=True, out=tmp_path / "run")
    assert (run.architecture, run.input) == (detector.architecture, detector.input)
    assert (run.task.false_alarm_rate, run.metrics["real_defects_count"]) == (0.1, 6)
    assert run.metrics["real_detected"] == 1


@pytest.mark.parametrize(
    ("folder", "options", "error", "said"),
    [
        ("train/good", {}, DataError, "--task anomaly"),
        ("train", {"epochs": 3}, OptionError, "this run trains a defect detector"),
        ("train", {"task": "anomaly", "arch": "cnn"}, OptionError, "Drop --arch or --task"),
        ("train", {"size": 1000}, OptionError, "use --crop"),
        ("train", {"false_alarms": 5}, OptionError, "--false-alarms must be from"),
        ("ground_truth", {"task": "anomaly"}, OptionError, "--normal one of: hole, scratch"),
    ],
)
def test_what_cannot_be_trained_is_refused(folder, options, error, said, parts, tmp_path):
    with pytest.raises(error, match=said):
        train(parts / folder, out=tmp_path / "run", **options)


def test_made_up_defects_of_every_kind_lie_on_the_part():
    random = np.random.default_rng(0)
    good = Examples.of(np.array([part(random)[0] for _ in range(5)]), np.zeros(5, np.intp))
    before, after = painted(good, 10 * len(KINDS), seed=0)
    change = np.abs(after.pixels().astype(int) - before.pixels()).max(axis=3)
    assert np.bincount(after.targets).tolist() == [10] * len(KINDS)
    assert change.max(axis=(1, 2)).min() > 10
    assert change[:, :, 24:96].sum() > 0.95 * change.sum()


def test_a_fold_holds_out_neighbours_with_the_defects_painted_on_them():
    good = Examples.of(np.zeros((9, 8, 8, 1), np.uint8), np.zeros(9, np.intp))
    made_up = painted(good, 18, seed=0)[1]
    for number, (own, theirs, real) in enumerate(folds([good, made_up, good[:3]], 3)):
        assert (
            set(np.flatnonzero(own))
            == set(made_up.scenes[theirs])
            == {3 * number + n for n in range(3)}
        )
        assert np.flatnonzero(real).tolist() == [number]


@pytest.mark.parametrize(("bank_size", "minds_the_place"), [(0, True), (16, False)])
def test_gaussians_mind_where_a_patch_is_and_a_bank_does_not(bank_size, minds_the_place):
    features = np.random.default_rng(0).normal(0, 1, (42, 12, 12, 6)).astype(np.float32)
    features[:, :, :6, 0] += 20
    features[40] = features[40, :, ::-1]
    features[41, 4:8, 4:8, 1] += 20
    maps = Maps([features], np.arange(42))
    *good, mirrored, strange = highest(fit_distance(maps[:30], bank_size, 0).distances(maps[30:]))
    assert strange > 2 * max(good)
    assert (mirrored > 2 * max(good)) == minds_the_place


@pytest.mark.parametrize(("budget_ms", "side"), [(None, 176), (10, 96)])
def test_the_search_takes_what_gains_and_stops_where_nothing_does(budget_ms, side):
    def judge(candidate):
        gains = min(candidate.spec.width, 176) / 250, candidate.depth == SHALLOW
        gains += candidate.bank_size > 0, candidate.network == "b"
        ms = (candidate.spec.width / 32) ** 2 + candidate.bank_size / 2000
        return Trial(candidate, gains[0] + sum(gains[1:]) / 20, Estimate(ms, ms, ms))

    specs = [InputSpec(n, n, 3) for n in (96, 128, 176, 240, 320, 416)]
    settings = Settings(budget_ms=budget_ms)
    trials = search._explore(judge, ["a", "b"], specs, settings)
    best = search._best(trials, settings).candidate
    assert (best.network, best.depth, best.spec.width, best.bank_size) == ("b", SHALLOW, side, 256)
    assert max(each.candidate.spec.width for each in trials) < 416
