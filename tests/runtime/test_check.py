import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from edgecls import check
from edgecls.datasets.quality.glimpses import THUMBNAIL
from edgecls.datasets.quality.likeness import find_links, joined
from samples import write_frames


@pytest.fixture
def copy(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "photos")


def holds(groups, *paths):
    return any({*map(str, paths)} <= set(group) for group in groups)


def test_it_finds_each_kind_of_trouble(copy, cli):
    red, green, test = copy / "train/red", copy / "train/green", copy / "test/red"
    shutil.copy(red / "0.jpg", red / "0 (1).jpg")
    shutil.copy(red / "1.jpg", green / "misfiled.jpg")
    ImageEnhance.Brightness(Image.open(red / "2.jpg")).enhance(1.1).resize((90, 90)).save(
        test / "a.png"
    )
    (red / "broken.jpg").write_bytes((red / "3.jpg").read_bytes()[:900])
    found = json.loads(cli("check", copy, "--json").stdout)
    assert found["classes"] == {"blue": 38, "green": 39, "red": 40}
    assert found["unreadable"] == [str(red / "broken.jpg")]
    assert holds(found["duplicates"], red / "0.jpg", red / "0 (1).jpg")
    assert found["conflicts"] == [[str(green / "misfiled.jpg"), str(red / "1.jpg")]]
    assert holds(found["leaks"], red / "2.jpg", test / "a.png")
    assert "under two labels: 1" in cli("check", copy, "--strict", status=1).stdout


def test_it_fails_where_training_would(copy, cli):
    (copy / "train/empty").mkdir()
    assert "no training images for: empty" in cli("check", copy, status=1).stderr
    for path in copy.glob("train/red/*"):
        path.write_text("not an image")
    assert "30 of the 90" in cli("check", copy, status=1).stderr


def test_imbalance_is_measured(copy):
    for path in sorted(copy.glob("train/red/*"))[5:]:
        path.unlink()
    found = check(copy)
    assert (found.imbalance, next(found.remarks(0))[:21]) == (6, "Imbalance: blue has 6")


def test_weather_has_24_groups_of_duplicates_and_no_unreadable_file(data):
    found = check(data / "weather")
    disguised = [p for p in data.glob("weather/*/*/*.jpg") if p.read_bytes()[:2] != b"\xff\xd8"]
    assert (len(found.duplicates), found.unreadable, found.leaks) == (24, [], [])
    assert disguised
    assert sum(found.classes.values()) == 842 + 279


def test_near_duplicates_are_found_among_many_without_comparing_all_pairs():
    random = np.random.default_rng(0)
    originals = random.integers(30, 220, (4000, THUMBNAIL**2))
    thumbnails = np.vstack([originals, originals + random.integers(-15, 15, originals.shape)])
    positions = np.arange(8000)
    groups = joined(positions, find_links(thumbnails.astype(np.uint8), positions))
    assert list(groups[:4000]) == list(range(4000))
    assert np.mean(groups[4000:] == groups[:4000]) > 0.995


def test_a_fixed_cameras_frames_are_no_conflict_and_no_leak(tmp_path, cli):
    for seed, split in enumerate(["train", "test"]):
        write_frames(tmp_path / split, 12, seed=seed, exposure=1.02)
    assert "No unreadable files" in cli("check", tmp_path, "--strict").stdout
    assert check(tmp_path).fixed_camera == 48
    frame = min(tmp_path.glob("train/on/*"))
    shutil.copy(frame, copied := tmp_path / "test/off/copy.jpg")
    found = check(tmp_path)
    assert found.conflicts == found.leaks == [[str(frame), str(copied)]]
    assert "with a copy in another split: 2." in " ".join(found.remarks(0))


def test_two_days_of_one_door_give_no_finding(data, tmp_path):
    for split, day in {"train": "train", "test": "other-day"}.items():
        (tmp_path / split).symlink_to(data / "garage/door" / day)
    assert list(check(tmp_path).remarks(0)) == []
