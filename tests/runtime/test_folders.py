"""Class folders as people really keep them."""

import json
import shutil
import zipfile

import pytest

from edgecls import check, read_dataset
from edgecls.errors import DataError
from samples import COLOURS, write_photos


def write_classes(root, *names, each=1):
    return write_photos(root, each, colours=dict.fromkeys(names, (0, 0, 0)))


@pytest.mark.parametrize("also", [[], ["test/tube"]])
def test_a_class_called_train_with_folders_inside_is_not_taken_for_a_split(also, tmp_path):
    write_classes(tmp_path, "bus", "car", "train/steam", "train/diesel", *also)
    with pytest.raises(DataError, match="unclear whether these folders are classes or splits"):
        read_dataset(tmp_path)


def test_a_folder_beside_two_splits_is_left_out(tmp_path, caplog):
    write_classes(tmp_path, "seg_pred", "seg_train/a", "seg_train/b", "seg_test/a")
    assert (read_dataset(tmp_path).labels, "seg_pred" in caplog.text) == (["a", "b"], True)


@pytest.mark.parametrize("command", [["check"], ["train", "--arch", "mlp", "--out", "run"]])
@pytest.mark.parametrize("mistake", ["copies", "link"])
def test_a_class_made_of_the_others_is_a_stop(command, mistake, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = write_photos(tmp_path / "photos", 5)
    if mistake == "link":
        (root / "red/up").symlink_to("..")
    for label in COLOURS if mistake == "copies" else ():
        shutil.copytree(root / label, root / "all" / label)
    assert "in another class too" in cli(*command, root, status=1).stderr


def test_dead_links_are_unreadable_pictures(cli, model_file, tmp_path):
    root = write_photos(tmp_path / "photos", 2)
    for number in range(16):
        (root / f"red/gone-{number}.jpg").symlink_to(tmp_path / "unmounted.jpg")
    (root / "blue/.IMG_1.jpg.icloud").write_bytes(b"bplist00")
    assert len(check(root).unreadable) == 17
    for command in ["check"], ["evaluate", model_file]:
        assert "17 of the 23" in cli(*command, root, status=1).stderr
    (root / "yellow").symlink_to(tmp_path / "unmounted")
    with pytest.raises(DataError, match="yellow is a link to"):
        read_dataset(root)


def test_a_drives_own_folders_and_looping_links_are_skipped(photo, tmp_path):
    write_photos(tmp_path, 1)
    for name in "lost+found", "$RECYCLE.BIN", "System Volume Information":
        (tmp_path / name).mkdir()
        shutil.copy(photo, tmp_path / name)
        (tmp_path / name / "old.csv").write_text("0.jpg,cat\n")
    (tmp_path / "lost+found").chmod(0)
    for place in tmp_path, tmp_path / "red":
        (place / "loop").symlink_to("loop")
        (place / "here").symlink_to(".")
    assert check(tmp_path).splits == {"train": dict.fromkeys(COLOURS, 1)}
    (tmp_path / "lost+found").chmod(0o700)


@pytest.mark.parametrize("unlabelled_test", [False, True])
def test_evaluate_leaves_out_the_training_split(unlabelled_test, cli, model_file, photo, tmp_path):
    write_photos(tmp_path / "train", 20)
    write_photos(tmp_path / "val", 1, colours={"red": COLOURS["red"], "blue": COLOURS["red"]})
    if unlabelled_test:
        (tmp_path / "test").mkdir()
        shutil.copy(photo, tmp_path / "test")
    result = cli("evaluate", model_file, tmp_path, "--min-accuracy", 0.9, "--json", status=1)
    expected = {"split": "val", "count": 2, "accuracy": 0.5, "model": str(model_file)}
    assert json.loads(result.stdout).items() >= expected.items()


def test_a_zip_with_names_in_an_old_code_page_is_explained(photo, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("cafX/0.jpg", photo.read_bytes())
    path.write_bytes(path.read_bytes().replace(b"cafX", "café".encode("cp850")))
    with pytest.raises(DataError, match="names that are not UTF-8"):
        read_dataset(path)


def test_a_small_class_that_is_all_unreadable_is_a_stop(cli, model_file, tmp_path):
    write_photos(tmp_path, 12, colours={name: COLOURS[name] for name in ("blue", "green")})
    (tmp_path / "red").mkdir()
    (tmp_path / "red/0.jpg").touch()
    assert "1 images of 'red'" in cli("evaluate", model_file, tmp_path, status=1).stderr
