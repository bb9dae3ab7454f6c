"""Holding and stillness, on frames that say when they arrived, so that no test has to wait."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edgecls
from edgecls.scene import Scene
from edgecls.streams import Frame, stillness
from edgecls.streams.watcher import Watcher
from samples import encoded, fixed_frame

SURE = 0.6


@pytest.fixture(scope="module")
def model(model_file):
    return edgecls.load(model_file).with_min_score(SURE)


@pytest.fixture(scope="module")
def looks(photos, model):
    """A picture for each label, and one that gets none."""
    discs = {
        name: np.asarray(Image.open(photos / f"test/{name}/0.jpg").resize((24, 24)))
        for name in model.labels
    }
    mixes = (
        (share * discs["red"] + (1 - share) * discs["blue"]) for share in np.linspace(0, 1, 99)
    )
    mixes = (mix.astype(np.uint8) for mix in mixes)
    return discs | {None: next(mix for mix in mixes if model.predict(mix).label is None)}


@pytest.fixture(scope="module")
def play(model, looks):
    def play(script, fps=10, live=True, **options):
        """The script has labels or events, with their seconds."""
        watcher, clock, read = Watcher(Scene.of(model), **options), [0], []
        stream = SimpleNamespace(name="camera", problem=None)

        def frames():
            for what, seconds in script:
                stream.problem = "It is lost." if what == "lost" else None
                if isinstance(what, edgecls.Model):
                    watcher.use(Scene.of(what))
                for _ in range(round(seconds * fps)):
                    picture = b"\xff\xd8\xff" if what == "damaged" else looks.get(what)
                    now = clock[0] / fps
                    frame = Frame(lambda p=picture: read.append(1) or p, 0, live, now, arrived=now)
                    yield None if picture is None else frame
                    clock[0] += 1

        with pytest.MonkeyPatch.context() as patch:
            for module in "watcher", "stillness":
                patch.setattr(f"edgecls.streams.{module}.monotonic", lambda: clock[0] / fps)
            watcher._answered = 0
            changes = [
                (seen.label or seen.result.reason, clock[0] / fps)
                for sightings in watcher.follow(stream, frames())
                for seen in sightings
                if seen.changed
            ]
        return SimpleNamespace(
            names=[n for n, _ in changes], times=[t for _, t in changes], read=len(read)
        )

    return play


@given(st.sampled_from([5, 8, 15, 30]), st.sampled_from([0.3, 1, 2, 5]), st.integers(1, 40))
def test_a_change_is_reported_after_the_hold_and_within_half_a_second_more(play, fps, hold, frames):
    began = 3 + frames / fps
    played = play([("red", began), ("blue", hold + 1)], fps, hold=hold)
    assert played.names == ["red", "blue"]
    assert hold - 1e-6 <= played.times[1] - began <= hold + 0.5


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("smooth", [1, 4])
def test_glimpses_and_the_way_between_two_labels_are_no_states(play, live, smooth):
    script = [("red", 3), ("green", 1), ("red", 3), (None, 1), ("blue", 4), (None, 4), ("red", 4)]
    played = play(script, live=live, hold=2, smooth=smooth)
    assert played.names == ["red", "blue", "unsure", "red"]


def test_a_long_average_does_not_pass_through_unknown(play):
    assert play([("red", 6), ("blue", 6)], live=False, hold=1, smooth=30).names == ["red", "blue"]


def test_a_label_that_has_gone_does_not_outlast_a_flapping_view(play):
    played = play([("red", 3), *[("blue", 1), ("green", 1)] * 5, ("green", 2)], hold=2)
    assert played.names == ["red", "unsteady", "green"]


def test_a_cameras_first_unclear_frames_are_no_state(play):
    assert play([(None, 1), ("blue", 1), ("red", 3)], hold=2).names == ["red"]
    assert play([("red", 3)], hold=60).names == ["red"]
    assert play([(None, 3)], hold=2).names == ["unsure"]


@pytest.mark.parametrize(("trouble", "after"), [("lost", 2), ("silent", 5), ("damaged", 5)])
def test_a_dead_camera_is_told_once_and_a_hiccup_never(play, trouble, after):
    played = play([("red", 2), (trouble, 1), ("red", 3), (trouble, 20), ("red", 1)], hold=0)
    assert played.names == ["red", "unavailable", "red"]
    assert played.times[1] - 6 == pytest.approx(after, abs=0.3)


def test_a_slow_camera_is_not_dead_between_its_frames(play):
    names = play([("red", 0.1), ("silent", 20)] * 9, hold=0).names
    assert names == ["red", "unavailable"] * 2 + ["red"]  # until it knows the camera's pace


def test_a_new_model_keeps_the_state(play, other_model_file):
    other = edgecls.load(other_model_file)
    assert play([("red", 3), (other, 0), ("red", 3), ("blue", 3)], hold=2).names == ["red", "blue"]


def test_a_still_view_is_decoded_once_for_each_hold(play):
    assert play([("red", 40)], fps=30, hold=2).read - play([("red", 20)], fps=30, hold=2).read == 10
    assert play([("red", 2)], fps=30, hold=2, always_run=True).read == 60
    assert play([("red", 2)], fps=30, hold=2, live=False).read == 60


@pytest.fixture
def runs(monkeypatch):
    """The frames, at ten a second, on which a network runs."""

    def count(frames):
        ran, clock = [], [0]
        monkeypatch.setattr(stillness, "monotonic", lambda: clock[0] / 10)
        network = stillness.unless_still(lambda pixels: ran.append(clock[0]))
        for clock[0], frame in enumerate(frames):
            network(frame)
        return ran

    return count


def test_sensor_noise_runs_the_network_only_when_a_look_is_forced(runs):
    random = np.random.default_rng(0)
    ran = runs([fixed_frame(random) for _ in range(250)])
    assert np.diff(ran) == pytest.approx([2, 3, 6, 12, 24, 48, 50, 50, 50], abs=1)


@pytest.mark.parametrize(("exposure", "levels"), [(1, 60), (0.15, 20)])
def test_a_change_of_four_pixels_is_not_missed_by_day_or_night(runs, exposure, levels):
    still = (fixed_frame(np.random.default_rng(0)) * exposure).astype(np.uint8)
    changed = still.copy()
    changed[40:42, 80:82, 1] += levels
    assert runs([still] * 60 + [changed])[-1] == 60


def test_a_slow_change_adds_up(runs):
    levels = [100] * 100 + [100 + n // 2 for n in range(15)]
    assert runs([np.full((8, 8, 1), level, np.uint8) for level in levels])[-1] == 114


def test_only_the_old_label_comes_back_quickly_after_an_outage(play):
    played = play([("red", 3), ("lost", 3), ("blue", 5), ("red", 3)], hold=8)
    assert played.names == ["red", "unavailable", "red"]


def test_a_reload_does_not_start_a_hold_again(play, model):
    assert play([("red", 3), *[("blue", 3), (model, 0)] * 4], hold=8).names == ["red", "blue"]


def test_a_glimpse_that_gets_no_label_is_saved(cli, model_file, looks, tmp_path):
    frames = (
        encoded(looks[name], "JPEG", quality=100, subsampling=0) for name in ("red", None, "red")
    )
    (clip := tmp_path / "a.mjpeg").write_bytes(b"".join(frames))
    cli(
        "predict",
        model_file,
        clip,
        "--hold",
        2,
        "--min-score",
        SURE + 0.03,
        "--save",
        tmp_path / "kept",
    )
    assert len(list(tmp_path.glob("kept/*/*"))) == 1


def test_a_camera_that_comes_back_only_for_moments_stays_unavailable(play):
    played = play([("red", 3), *[("lost", 3), ("red", 0.5)] * 4, ("red", 3)], hold=2)
    assert played.names == ["red", "unavailable", "red"]
