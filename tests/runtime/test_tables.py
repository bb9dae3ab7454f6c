import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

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
        "file,labelled by,class\n" + CLEAN.partition("\n")[2].replace(",", ",Ann,"),
        "file,dog,cat\n" + CLEAN.partition("\n")[2].replace("cat", "0,1").replace("dog", "1,0"),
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


@pytest.mark.parametrize("index", ["no", "Unnamed: 0", ""])
def test_row_numbers_are_not_taken_for_pictures_that_lost_their_zeros(index, tmp_path):
    for number in range(12):
        (tmp_path / f"{number:03}.jpg").touch()
    rows = (f"{row},{11 - row},{row // 6}.0\n" for row in range(12))
    (tmp_path / "a.csv").write_text(f"{index},image_id,label\n" + "".join(rows))
    assert labels_of(tmp_path) == {f"{number:03}.jpg": str(1 - number // 6) for number in range(12)}


@pytest.mark.parametrize(
    "tables",
    [
        {"train.csv": "id,sex,label\n1,f,cat\n2,m,dog", "test.csv": "id,sex\n1,m"},
        {"train/_classes.csv": "filename, cat, dog\n1.jpg, 1, 0\n2.jpg, 0, 1"},
        {"annotations/all.csv": "/kaggle/input/train/images/1.jpg,cat\ntrain/images/2.jpg,dog"},
    ],
)
def test_downloaded_layouts_get_their_labels(tables, tmp_path):
    pictures = dict.fromkeys(["train/images/1.jpg", "train/images/2.jpg", "test/images/1.jpg"], "")
    for name, text in (tables | pictures).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert labels_of(tmp_path) == {"1.jpg": "cat", "2.jpg": "dog"}
    assert read_dataset(tmp_path).labels == ["cat", "dog"]


def test_a_log_beside_a_flat_folder_is_only_mentioned(folder, caplog):
    (folder / "images/log.csv").write_text("file,time,celsius\n1.jpg,9:00,20\n")
    assert len(read_dataset(folder / "images").splits["train"]) == 4
    assert "Not using a table" in caplog.text


def test_a_missing_file_is_unreadable_and_a_missing_label_is_left_out(folder, caplog):
    (folder / "labels.csv").write_text(CLEAN.replace("1.jpg,cat", "gone.jpg,cat\n1.jpg,"))
    found = check(folder)
    assert (found.classes, found.unreadable) == ({"cat": 1, "dog": 2}, [str(folder / "gone.jpg")])
    assert re.search(r"no row gives them a label: .*1.jpg", caplog.text)


def test_class_folders_outrank_a_table_beside_them(folder):
    (folder / "images").rename(folder / "valid")
    (folder / "birds").mkdir()
    (folder / "valid/1.jpg").rename(folder / "birds/1.jpg")
    (folder / "predictions.csv").write_text(CLEAN)
    assert read_dataset(folder).labels == ["birds", "valid"]
    assert labels_of(folder / "predictions.csv") == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n3,4\n", "No column"),
        ("1.jpg,猫、犬".encode("cp932"), "Save it as UTF-8"),
        (b"1.jpg,cat\n\0.jpg,dog\n", "line 2: it holds bytes"),
        (b'1.jpg,"cat\n2.jpg,dog\n', "line 1: a quote"),
        (b"a,b,label\n1,2,cat\n2,1,dog\n", "a, b all name images"),
        (b"file,species,class_confidence\n1.jpg,cat,0.9\n", 'heading "label"'),
        (b"file,kind,colour\n1.jpg,cat,red\n", 'heading "label"'),
        (b"file,label,split\n1.jpg,cat,val\n2.jpg,dog,later\n", "line 3: the split is 'later'"),
        (b"id,label\n1,cat\n2,dog\n", "line 3: '2' could be"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(content, message, folder):
    (folder / "images/2.png").touch()
    (folder / "labels.csv").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_dataset(folder / "labels.csv")


@pytest.mark.parametrize(
    ("name", "encoding", "delimiter"),
    [("a.csv", "cp1252", ";"), ("a.txt", "utf-16", "\t"), ("a.txt", "cp1252", "\t")],
)
def test_excels_encodings_read_as_utf_8_does(name, encoding, delimiter, folder):
    text = CLEAN.replace(",", delimiter).replace("\n", "\r\n").replace("dog", "5 €")
    (folder / name).write_bytes(text.encode(encoding))
    (folder / "README.txt").write_text("1.jpg is my favourite\n")
    expected = {file: label.replace("dog", "5 €") for file, label in LABELS.items()}
    assert labels_of(folder / name) == labels_of(folder) == expected


def test_an_accent_is_one_letter_however_it_is_stored(folder):
    (folder / "a.csv").write_text("1.jpg,cafe\u0301\n2.jpg,dog\n")
    assert read_dataset(folder).labels == ["caf\xe9", "dog"]


def test_a_split_column_beside_an_unlabelled_test_table(folder):
    (folder / "train.csv").write_text("file,label,split\n1.jpg,cat,train\n2.jpg,dog,test\n")
    (folder / "test.csv").write_text("file\nIMG_4.JPG\n")
    assert labels_of(folder, "test") == {"2.jpg": "dog"}
    assert check(folder).classes == {"cat": 1, "dog": 1}


@pytest.mark.parametrize(("file", "label"), [("After", "kind"), ("2", "3")])
def test_columns_can_be_named(file, label, folder, cli):
    (folder / "a.csv").write_text(
        "before,after,kind,label\n1.jpg,2.jpg,cat,x\n2.jpg,IMG_4.JPG,dog,x\n"
    )
    assert "--file-column" in cli("check", folder / "a.csv", status=1).stderr
    found = check(read_dataset(folder, file_column=file, label_column=label))
    assert found.classes == {"cat": 1, "dog": 1}
    assert "dog" in cli("check", folder, "--file-column", file, "--label-column", label).stdout
    message = cli("check", folder, "--label-column", "sort", status=1).stderr
    assert "before, after, kind, label" in message


CELLS = ["", "1.jpg", "2", "café 3", "gone.jpg", "cat", "label", "file", "split", "test", '"', "0"]
TABLES = st.lists(st.lists(st.sampled_from([*CELLS, "1", "\0", "a\nb"]), max_size=4), max_size=5)


@given(train=TABLES, test=TABLES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_tables_give_a_label_for_each_picture_or_a_clear_error(train, test, folder):
    for name, rows in {"train.csv": train, "test.csv": test}.items():
        (folder / name).write_text("\n".join(map(",".join, rows)))
    with suppress(DataError):
        dataset = read_dataset(folder)
        for split in dataset.splits.values():
            assert split.targets is None or len(split.targets) == len(split.pictures)
        assert list(check(dataset).classes) == dataset.labels
