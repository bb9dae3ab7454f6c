import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from edgecls.errors import DataError, EdgeclsError, ModelError, OptionError
from edgecls_train import open_run, train
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.data.augmentation import Augmentation, safe_to_mirror, warp
from edgecls_train.data.examples import Examples, class_weights
from edgecls_train.data.splits import hold_out
from edgecls_train.fit.batches import classify
from edgecls_train.fit.inference import outputs_of
from edgecls_train.fit.loop import fit
from edgecls_train.fit.recipe import Recipe
from samples import COLOURS, write_photos

pytestmark = pytest.mark.slow

QUICK = {"arch": "cnn", "size": 12, "epochs": 2, "fast": True}


def weights(run):
    return np.concatenate([each.ravel() for each in run.load_model().get_weights()])


def test_a_run_holds_its_model_settings_history_and_plots(run):
    expected = {"model.keras", "run.json", "history.csv", "curves.png", "confusion.png"}
    assert expected <= {path.name for path in run.folder.iterdir()}
    assert open_run(run.folder).settings["epochs"] == 12
    assert run.metrics["test_accuracy"] > 0.9


def test_the_kept_weights_are_those_with_the_lowest_validation_loss(run):
    training = run.load_examples("training")
    misleading = replace(training, targets=(training.targets + 1) % 3)  # so that learning hurts
    model = ARCHITECTURES["mlp"].model("mlp", run.input, 3)
    history = fit(model, classify(3, 0), Recipe(40, 16, 1e-4), training, misleading, seed=0)
    losses = [row["val_loss"] for row in history]
    scores = outputs_of(model, misleading)[np.arange(len(training)), misleading.targets]
    loss = -np.mean(np.log(scores) * class_weights(misleading.targets))
    assert loss == pytest.approx(min(losses), rel=1e-3)
    assert min(losses) < losses[-1]


def test_the_seed_decides_the_model_and_the_test_split_does_not(photos, tmp_path):
    first = train(photos, out=tmp_path / "a", seed=3, **QUICK)
    without_test = train(photos / "train", out=tmp_path / "b", seed=3, **QUICK)
    other_seed = train(photos, out=tmp_path / "c", seed=4, **QUICK)
    assert np.array_equal(weights(first), weights(without_test))
    assert not np.array_equal(weights(first), weights(other_seed))


def test_a_run_never_overwrites_another_and_the_newest_is_found(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="No run was trained here"):
        open_run()
    folders = [train(photos, **QUICK).folder for _ in range(2)]
    assert [folder.name for folder in folders] == ["photos-cnn", "photos-cnn-2"]
    with pytest.raises(EdgeclsError, match="never overwrites"):
        train(photos, out=folders[0], **QUICK)
    train(photos, out="somewhere/else", **QUICK)
    assert open_run().folder.name == "else"


def test_a_users_normalisation_needs_neither_its_file_nor_edgecls_later(photos, tmp_path):
    mine = tmp_path / "mine.py"
    mine.write_text("import numpy as np\ndef f(p):\n    return np.asarray(p) / p.max()\n")
    run = train(photos, out=tmp_path / "run", normalize=f"{mine}:f", **QUICK)
    mine.unlink()
    script = "import keras, sys; print(keras.saving.load_model(sys.argv[1]).output_shape)"
    printed = subprocess.check_output([sys.executable, "-c", script, run.folder / "model.keras"])
    assert (printed.strip(), run.normalization) == (b"(None, 3)", "mine.py:f")


def test_arrays_give_their_size_and_take_their_labels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 10, 14, 3), np.uint8)
    np.savez(tmp_path / "a.npz", x=pixels, y=np.arange(20) % 2)
    run = train(tmp_path / "a.npz", arch="mlp", labels=["z", "a"], fast=True, out=tmp_path / "run")
    assert (run.input.shape, run.labels) == ((10, 14, 3), ["z", "a"])


def test_an_autoencoder_takes_a_flat_folder(photos, tmp_path):
    run = train(photos / "train" / "red", arch="autoencoder", fast=True, out=tmp_path)
    assert (run.folder / "reconstructions.png").exists()
    assert list(run.metrics) == ["validation_mse", "validation_count"]


def test_an_unreadable_picture_is_listed_and_left_out(photos, tmp_path, caplog):
    copy = shutil.copytree(photos / "train", tmp_path / "copy")
    (copy / "red" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    run = train(copy, out=tmp_path / "run", **QUICK)
    assert "broken.jpg" in caplog.text
    assert len(run.load_examples("training")) + len(run.load_examples("validation")) == 90


@pytest.mark.parametrize(
    ("each", "colours", "message"),
    [(3, {"red": COLOURS["red"]}, "only 'red'"), (1, COLOURS, "at least 2 different images")],
)
def test_too_little_data_is_explained_and_leaves_no_run(each, colours, message, tmp_path):
    with pytest.raises(DataError, match=message):
        train(write_photos(tmp_path / "data", each, colours=colours), out=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("option", [{"epochs": 0}, {"zoom": 2}, {"size": 2}, {"arch": "vgg"}])
def test_a_bad_setting_is_refused(option, photos, tmp_path):
    with pytest.raises(OptionError):
        train(photos, out=tmp_path / "run", **QUICK | option)


def test_a_newer_run_is_refused(run, tmp_path):
    record = json.loads((run.folder / "run.json").read_text()) | {"format_version": 99}
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(ModelError, match="Upgrade edgecls"):
        open_run(tmp_path)


def test_validation_is_stratified_and_shares_no_picture_with_training():
    pixels = np.random.default_rng(0).integers(0, 256, (110, 4, 4, 1), np.uint8)
    targets = np.repeat([0, 1], [100, 10])
    twice = Examples.of(np.tile(pixels, (2, 1, 1, 1)), np.tile(targets, 2))
    same = twice.rows % 110
    training, validation = hold_out(replace(twice, groups=same, scenes=same), "ab", 0)
    assert list(np.bincount(validation.targets)) == [20, 2]
    assert not {p.tobytes() for p in training.pixels()} & {p.tobytes() for p in validation.pixels()}


@pytest.mark.parametrize(
    ("labels", "channels", "numbered", "safe"),
    [
        (["cat", "dog"], 3, False, True),
        (["0", "1"], 3, True, True),
        (list("0123456789"), 3, True, False),
        (["3", "7"], 3, False, False),
        (["zero", "one"], 1, False, False),
        (["turn left", "turn right"], 3, False, False),
    ],
)
def test_digits_and_directions_are_not_mirrored(labels, channels, numbered, safe):
    assert safe_to_mirror(labels, channels, numbered) == safe


def test_flip_mirrors_some_pictures_and_changes_nothing_else():
    picture = np.arange(24, dtype=np.float32).reshape(1, 4, 6, 1)
    transforms = Augmentation(flip=True).draw(np.random.default_rng(0), 20, (4, 6), (4, 6))
    results = {each.tobytes() for each in warp(picture.repeat(20, 0), transforms, (4, 6)).numpy()}
    assert results == {picture.tobytes(), picture[:, :, ::-1].tobytes()}


def test_random_parts_lie_within_the_picture_and_cover_enough_of_it():
    ramps = np.dstack(np.mgrid[:40, :80]).astype(np.float32)[None].repeat(300, 0)
    parts = Augmentation(least_area=0.2).draw(np.random.default_rng(0), 300, (40, 80), (30, 60))
    views = warp(ramps, parts, (30, 60)).numpy()
    first, last = views[:, 0, 0], views[:, -1, -1]
    areas = (last - first + 1).prod(axis=1) / (40 * 80)
    assert (0.19 < areas.min() < 0.25, areas.max() > 0.9) == (True, True)
    steps = np.diff(views[:, 1:-1, 0, 0]).std(axis=1), np.diff(views[:, 0, 1:-1, 1]).std(axis=1)
    assert np.max(steps) < 1e-3  # past an edge, the ramps would go flat


def test_effort_lengthens_a_from_scratch_fit(photos, tmp_path):
    run = train(photos, arch="autoencoder", size=8, epochs=2, effort=2.5, out=tmp_path)
    assert run.recipe["epochs"] == 5
