"""The second week: several folders, model-labelled images, and `train --from`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgecls.datasets.sorting import is_model_labelled
from edgecls.errors import DataError, OptionError
from edgecls_train import Settings, open_run, train
from edgecls_train.data.problem import checked, make_problem, read_data
from edgecls_train.search import PICTURES
from edgecls_train.search.pool import make_pool

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def new_class(photos, tmp_path_factory):
    """Yellow photos, made from the red ones."""
    (home := tmp_path_factory.mktemp("new") / "yellow").mkdir()
    for path in photos.glob("train/red/*"):
        Image.fromarray(np.asarray(Image.open(path))[::-1, :, [0, 0, 2]]).save(home / path.name)
    return home.parent


def problem_of(*data):
    dataset, task = read_data(data, "classification", settings := Settings(fast=True))
    return make_problem(checked(dataset)[0], task, PICTURES, settings)


def test_several_folders_are_matched_by_class(photos, new_class, tmp_path):
    shutil.copytree(photos / "test/red", tmp_path / "RED")
    problem = problem_of(photos / "train", new_class, tmp_path)
    targets = np.r_[problem.training.targets, problem.validation.targets]
    counts = dict(zip(problem.labels, np.bincount(targets), strict=True))
    assert counts == {"blue": 30, "green": 30, "red": 38, "yellow": 30}
    with pytest.raises(DataError, match="--unlabelled"):
        problem_of(photos, tmp_path / "RED")


def test_model_labelled_images_are_learned_from_and_never_judged_on(photos, tmp_path):
    for path in shutil.copytree(photos, tmp_path / "a").glob("*/*/*[1-9].jpg"):
        (path.parent / "model-labelled").mkdir(exist_ok=True)
        path.rename(path.parent / "model-labelled" / path.name)
    problem = problem_of(tmp_path / "a")
    pool = make_pool(problem, 0)
    judged = [pool.sources[position] for position in pool.judged]
    measured = [*problem.validation.originals(), *problem.test.originals(), *judged]
    assert len(measured) > 9 and not any(map(is_model_labelled, measured))
    assert sum(map(is_model_labelled, problem.training.originals())) > 60


def test_a_run_takes_a_new_class_and_compares_itself(run, photos, new_class, cli, tmp_path):
    flags = "--from", run.folder, "--out", tmp_path / "run", "--epochs", 8
    printed = cli("train", photos, new_class, *flags).stdout
    new = open_run(tmp_path / "run")
    assert (new.architecture, new.input) == (run.architecture, run.input)
    assert new.labels == [*run.labels, "yellow"]
    assert "images that neither run learned from" in printed
    assert new.metrics["compared_after"] > new.metrics["compared_before"] > 0.7
    assert not np.isin(new.load_past().held, run.load_past().learned).any()
    assert np.isin(run.load_past().held, new.load_past().held).all()
    assert not [each for each in new.warnings if each.kind == "forgetting"]
    with pytest.raises(OptionError, match="--size does not apply"):
        train(photos, start_from=run.folder, size=32, out=tmp_path / "other")


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["format-1", "format-2/autoencoder"])
def test_a_released_run_can_be_gone_on_from(folder, photos, new_class, cli, tmp_path):
    flags = "--from", STORED / folder, "--out", tmp_path / "run", "--fast", "--json"
    metrics = json.loads(cli("train", photos / "train", new_class, *flags).stdout)["metrics"]
    assert metrics["compared_count"] > 3
    assert open_run(tmp_path / "run").input == open_run(STORED / folder).input
