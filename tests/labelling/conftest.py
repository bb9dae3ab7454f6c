import shutil

import pytest


@pytest.fixture
def pile(photos, tmp_path):
    """A flat folder of 30 photos, and each one's true label by its name."""
    (folder := tmp_path / "pile").mkdir()
    truth = {}
    for number, path in enumerate(sorted(photos.glob("train/*/?.jpg"))):
        truth[name := f"{number * 7 % 30}.jpg"] = path.parent.name
        shutil.copy(path, folder / name)
    return folder, truth
