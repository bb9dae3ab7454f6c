import numpy as np
import pytest

from edgecls import check, read_dataset
from edgecls.errors import DataError
from samples import encoded

LABELS = {"1.jpg": "cat", "2.jpg": "dog", "café 3.jpg": "cat", "IMG_4.JPG": "dog"}
CLEAN = "file,label\n1.jpg,cat\n2.jpg,dog\ncafé 3.jpg,cat\nIMG_4.JPG,dog\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for level, name in enumerate(LABELS):
        (tmp_path / "images" / name).write_bytes(encoded(np.full((8, 8), level, np.uint8), "PNG"))
    return tmp_path


def labels_of(data, split="train"):
    dataset = read_dataset(data)
    pairs = zip(dataset.splits[split].pictures, dataset.splits[split].targets, strict=True)
    return {path.name: dataset.labels[target] for path, target in pairs}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        "My pets, March\n\n" + CLEAN.replace("\n", "\n,\n"),
        "sep=;\nPets;\n" + CLEAN.replace(",", " ; "),
        CLEAN.partition("\n")[2],
        CLEAN.replace("file,label", "Datei,Tier"),
        CLEAN.replace("file,label", "FILE,Label").replace("IMG_4.JPG", "img_4.jpg"),
        CLEAN.replace("é", "e\u0301").replace("4.JPG,dog", "4.JPG,Dog"),
        CLEAN.replace(".jpg", "").replace(".JPG", ""),
        CLEAN.replace("\n", "\nC:\\Users\\me\\images\\", 4),
        CLEAN + CLEAN.partition("\n")[0],
        'n,class,note,image\n1,cat,"a,b",1.jpg\n2,dog,,2.jpg\n3,cat,,café 3\n4,dog,,IMG_4\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, folder):
    (folder / "labels.csv").write_bytes(text.encode())
    assert labels_of(folder / "labels.csv") == labels_of(folder) == LABELS


def test_a_column_or_the_files_name_gives_the_split(folder):
    (folder / "all.csv").write_text("file,label,split\n1.jpg,cat,Train\n2.jpg,dog,valid\n")
    assert labels_of(folder, "val") == {"2.jpg": "dog"}
    (folder / "all.csv").rename(folder / "train.csv").write_text("1.jpg,cat\n")
    (folder / "test.csv").write_text("2.jpg,dog\n")
    (folder / "sample_submission.csv").write_text("2.jpg,cat\n")
    assert labels_of(folder, "test") == {"2.jpg": "dog"}


def test_a_missing_file_is_unreadable_and_a_missing_label_is_left_out(folder, caplog):
    (folder / "labels.csv").write_text(CLEAN.replace("1.jpg,cat", "gone.jpg,cat\n1.jpg,"))
    found = check(folder)
    assert (found.classes, found.unreadable) == ({"cat": 1, "dog": 2}, [str(folder / "gone.jpg")])
    assert "no label: lines 3" in caplog.text


def test_class_folders_outrank_a_table_beside_them(folder):
    (folder / "images").rename(folder / "pets")
    (folder / "birds").mkdir()
    (folder / "pets/1.jpg").rename(folder / "birds/1.jpg")
    (folder / "predictions.csv").write_text(CLEAN)
    assert read_dataset(folder).labels == ["birds", "pets"]
    assert labels_of(folder / "predictions.csv") == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (b"a,b\n3,4\n", "No column"),
        (b"file,kind,colour\n1.jpg,cat,red\n", 'heading "label"'),
        (b"file,label,split\n1.jpg,cat,later\n", "line 2: the split"),
        (b"id,label\n1,cat\n2,dog\n", "line 3: '2' could be"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(content, message, folder):
    (folder / "images/2.png").touch()
    (folder / "labels.csv").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_dataset(folder / "labels.csv")
