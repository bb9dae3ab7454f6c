import shutil
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image

from edgecls import check, evaluate, load, read_dataset
from edgecls.datasets import Dataset, Split
from edgecls.datasets.quality.survey import survey
from edgecls.tasks.classification import Classification
from edgecls_train import Settings, train
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.data.problem import make_problem
from edgecls_train.tasks import training_for
from samples import COLOURS, write_photos

pytestmark = pytest.mark.slow

CLASSES = dict(zip(["10", "2", "rouge é 赤"], COLOURS.values(), strict=True))
KINDS = {"PNG": ".PNG", "WEBP": ".jpg", "BMP": ".bmp", "TIFF": ".Tif", "JPEG": ".JPEG", "GIF": ""}


def messy_copy(clean, root):
    places = {"train": "Training_Set/Training_Set", "val": "validation", "test": "test_set"}
    for number, path in enumerate(sorted(clean.glob("*/*/*"))):
        split, label, _ = path.parts[-3:]
        label = label.upper() if split == "test" else unicodedata.normalize("NFD", label)
        folder = root / "My photos" / places[split] / label / ("day 2" * (number % 3 == 0))
        kind, suffix = list(KINDS.items())[number % len(KINDS)]
        folder.mkdir(parents=True, exist_ok=True)
        Image.open(path).save(folder / f"фото {number}{suffix}", kind)
        for clutter in ".DS_Store", "Thumbs.db", f"._фото {number}", ".ipynb_checkpoints/a.jpg":
            (folder / clutter).parent.mkdir(exist_ok=True)
            (folder / clutter).write_text("clutter")
    (root / "__MACOSX/My photos").mkdir(parents=True)
    (root / "__MACOSX/My photos/._a.jpg").touch()
    return root


def test_a_messy_copy_trains_to_the_same_classes_and_counts(tmp_path):
    for seed, (split, each) in enumerate({"train": 12, "val": 3, "test": 4}.items()):
        write_photos(tmp_path / "clean" / split, each, seed, CLASSES)
    messy = messy_copy(tmp_path / "clean", tmp_path / "messy")
    archive = shutil.make_archive(tmp_path / "messy", "zip", messy)
    rows = [
        f"{p.relative_to(tmp_path)};{p.parts[-2]};{p.parts[-3]}"
        for p in tmp_path.glob("clean/*/*/*")
    ]
    table = tmp_path / "list.CSV"
    table.write_bytes(
        "\r\n".join(["\ufeffPhotos;;", ";;", "File;LABEL;Split", *rows, ";;"]).encode()
    )

    seen = []
    for number, data in enumerate([tmp_path / "clean", messy, archive, table]):
        run = train(data, arch="mlp", size=8, fast=True, out=tmp_path / f"run-{number}")
        counts = np.bincount(run.load_examples("training").targets).tolist()
        seen.append((run.labels, counts, check(data).splits, check(data).unreadable))
    assert seen[0][:2] == (["2", "10", "rouge é 赤"], [12, 12, 12])
    assert seen[1:] == [seen[0]] * 3


def test_a_zip_from_macos_keeps_its_names_and_is_named_in_findings(photo, tmp_path, model_file):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("green/XX.jpg", photo.read_bytes())
        archive.writestr("green\\XX-bad.jpg", b"")
    path.write_bytes(path.read_bytes().replace(b"XX", "é".encode()))  # UTF-8, without its flag
    assert check(path).unreadable == ["a.zip/green/é-bad.jpg"]
    assert evaluate(load(model_file), path).accuracy == 1


def problem_of(dataset):
    task = training_for(Classification(dataset.labels))
    return make_problem(survey(dataset), task, ARCHITECTURES["mlp"], Settings(size=8, fast=True))


def scenes(count, seed=0):
    coarse = np.random.default_rng(seed).integers(20, 230, (count, 12, 12, 3), np.uint8)
    return np.array([Image.fromarray(each).resize((72, 72)) for each in coarse])


def frames_of(pictures, each):
    """As a camera would take them: no two the same."""
    frames = pictures.repeat(each, axis=0)
    return frames + np.random.default_rng(0).integers(0, 9, frames.shape, np.uint8)


def test_frames_of_one_scene_stay_on_one_side():
    split = Split(frames_of(scenes(40), 5), np.arange(200) // 100)
    problem = problem_of(Dataset(["a", "b"], {"train": split}))
    assert list(np.bincount(problem.validation.targets)) == [10, 10]
    assert not set(problem.training.rows // 5) & set(problem.validation.rows // 5)


def test_a_given_validation_split_loses_what_training_has():
    training, own = scenes(20), scenes(4, seed=1)
    validation = np.concatenate([own, training[:1], frames_of(training[1:2], 1)])
    splits = {
        "train": Split(training, np.arange(20) % 2),
        "val": Split(validation, np.arange(6) % 2),
    }
    problem = problem_of(Dataset(["a", "b"], splits))
    assert (len(problem.training), list(problem.validation.rows)) == (20, [0, 1, 2, 3])


def test_a_fixed_camera_still_gets_a_validation_split():
    split = Split(frames_of(scenes(2), 100), np.arange(200) // 100)
    problem = problem_of(Dataset(["open", "shut"], {"train": split}))
    assert all(5 <= count <= 20 for count in np.bincount(problem.validation.targets))
    assert problem.scenery.lone == (0, 1)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_flattened_colour_pictures_are_read_in_either_order(axes, tmp_path):
    pictures = scenes(4)
    np.savez(tmp_path / "a.npz", x=pictures.transpose(axes).reshape(4, -1))
    assert np.array_equal(read_dataset(tmp_path / "a.npz").splits["train"].pictures, pictures)


@pytest.mark.parametrize("crop", ["0.5,0,0.5,1", "40,0,40,60"])
def test_a_crop_and_a_turn_travel_with_the_model(crop, cli, photos, tmp_path):
    def beside(wanted, distraction):
        halves = (Image.open(path).resize((40, 60)) for path in (distraction, wanted))
        return np.rot90(np.hstack(list(halves)))

    paths = sorted(photos.glob("train/*/*"))
    for path, distraction in zip(paths, paths[30:] + paths[:30], strict=True):
        (folder := tmp_path / "data" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(beside(path, distraction)).save(folder / path.name)
    flags = ["--arch", "cnn", "--size", 12, "--epochs", 8, "--rotate", 90, "--crop", crop]
    cli("train", tmp_path / "data", "--out", tmp_path / "run", *flags)
    cli("export", tmp_path / "run", "--format", "tflite")
    model = load(tmp_path / "run")
    assert (model.manifest.input.crop, model.manifest.input.rotate) == ((0.5, 0, 0.5, 1), 90)
    assert [model.predict(beside(paths[0], other)).label for other in paths[::30]] == ["blue"] * 3
