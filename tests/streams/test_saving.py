"""`--save` keeps a small and varied set of what is worth labelling."""

import os
import shutil
import time
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

import edgecls
from edgecls.datasets import collection
from edgecls.outputs import Setting, open_outputs
from edgecls.outputs.options import OutputOptions
from edgecls.streams import Frame, Sighting
from samples import encoded


def takes(path, count, seed=0):
    """Of one view, with sensor noise."""
    pixels, random = np.asarray(Image.open(path)), np.random.default_rng(seed)
    noisy = (pixels + random.normal(0, 3, pixels.shape) for _ in range(count))
    return [encoded(Image.fromarray(each.clip(0, 255).astype("u1")), "JPEG") for each in noisy]


def saved_in(folder):
    """Each frame's class folder and reason."""
    paths = sorted(folder.glob("*/*"), key=lambda path: path.name)
    return [(path.parent.name, path.stem.rpartition("-")[2]) for path in paths]


def test_each_view_is_kept_once_under_its_own_guess(cli, model_file, photos, tmp_path):
    """Smoothing makes the first frames of a view look like the last view."""
    views = [photos / f"test/{name}/0.jpg" for name in ("red", "blue", "green", "red")]
    flags = "--smooth", 5, "--min-score", 1, "--save", tmp_path
    for seed in range(2):
        frames = b"".join(frame for view in views for frame in takes(view, 6, seed))
        cli("predict", model_file, "-", *flags, stdin=frames)
        assert saved_in(tmp_path) == [(name, "unsure") for name in ("red", "blue", "green")]


def test_the_frames_before_and_after_a_change_are_kept(cli, model_file, photos, tmp_path):
    views = [photos / f"test/{name}.jpg" for name in ("red/0", "red/1", "blue/0", "blue/1")]
    frames = [frame for view in views for frame in takes(view, 3)]
    cli("predict", model_file, "-", "--min-score", 0.01, "--save", tmp_path, stdin=b"".join(frames))
    assert saved_in(tmp_path) == [("red", "before"), ("blue", "after")]
    assert {path.read_bytes() for path in tmp_path.glob("*/*")} == {*frames[5:7]}


@pytest.mark.parametrize("folder", [".", "unsure"])
def test_photos_keep_their_names_and_are_never_saved_twice(
    folder, cli, model_file, photos, tmp_path
):
    root = shutil.copytree(photos / "test", tmp_path / "photos")
    before, after = {*root.rglob("*.jpg")}, []
    for _ in range(3):
        cli("predict", model_file, root, "--min-score", 1, "--save", root / folder)
        after.append({*root.rglob("*.jpg")} - before)
    assert after[0] == after[2] and bool(after[0]) == (folder != ".")
    for path in after[0]:
        assert path.read_bytes() == (root / path.parent.name / path.name).read_bytes()


def test_a_camera_still_saves_after_three_months_and_stays_within_its_limit(
    model_file, tmp_path, monkeypatch
):
    """Every hour it sees something new, and every month it is started again."""
    scene = edgecls.Scene.of(edgecls.load(model_file).with_min_score(1))
    random, clock, days = np.random.default_rng(0), [time.time() - 200 * 86_400], Counter()
    for module, name in (time, "time"), (collection, "time"):
        monkeypatch.setattr(module, name, lambda: clock[0])
    setting = Setting(OutputOptions(save=tmp_path, save_limit=1.2), lambda: scene, True, {}, [])
    result, seen = scene.lone.predict(np.zeros((8, 8, 3), np.uint8)), set()
    for day in range(100):
        if day % 30 == 0:
            send = ExitStack().enter_context(open_outputs(setting))
        for _ in range(24):
            clock[0] += 3600
            pixels = random.integers(0, 256, (4, 4, 3), np.uint8)
            frame = Frame(pixels.copy, 0, live=True, arrived=clock[0])
            send(Sighting("camera", result, frame, numbered=True))
        for path in {*tmp_path.glob("*/*")} - seen:
            os.utime(path, (clock[0], clock[0]))
            seen.add(path)
            days[day] += 1
    assert sum(path.stat().st_size for path in seen) <= 1.2e6
    assert days[0] > days[99] > 0
