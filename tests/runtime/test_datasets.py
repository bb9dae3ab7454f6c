import gzip
import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from edgecls.datasets import named, read_dataset
from edgecls.datasets.download import download
from edgecls.errors import DataError, OptionError
from samples import idx, write_photos

X = np.random.default_rng(0).integers(0, 256, (12, 6, 6), np.uint8)
Y = np.arange(12, dtype=np.uint8) % 3


def write_idx(folder, pack=bytes, suffix=""):
    for split, rows in {"train": slice(9), "t10k": slice(9, None)}.items():
        (folder / f"{split}-images-idx3-ubyte{suffix}").write_bytes(pack(idx(X[rows])))
        (folder / f"{split}-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(Y[rows])))
    return folder


def write_npy(folder):
    for split, rows in {"train": slice(9), "test": slice(9, None)}.items():
        np.save(folder / f"{split}_feature.npy", X[rows])
        np.save(folder / f"{split}_label.npy", Y[rows])
    return folder


def write_npz(folder, x=X, y=Y):
    np.savez(folder / "a.npz", x_train=x[:9], y_train=y[:9], x_test=x[9:], y_test=y[9:])
    return folder / "a.npz"


@pytest.mark.parametrize(
    "write",
    [
        write_idx,
        partial(write_idx, pack=gzip.compress, suffix=".gz"),
        partial(write_idx, suffix=".gz"),
        write_npy,
        write_npz,
        partial(write_npz, x=X / 255),
        partial(write_npz, x=X.astype(np.float32)),
        partial(write_npz, x=X.reshape(12, 36)),
        partial(write_npz, x=X[:, None]),
        partial(write_npz, y=np.eye(3)[Y]),
        partial(write_npz, y=Y[:, None].astype(float)),
        partial(write_npz, y=Y.astype(str)),
    ],
)
def test_every_way_to_store_arrays_reads_the_same(write, tmp_path):
    dataset = read_dataset(write(tmp_path))
    train, test = dataset.splits["train"], dataset.splits["test"]
    assert dataset.labels == ["0", "1", "2"]
    assert np.array_equal(np.concatenate([train.pictures, test.pictures]), X[..., None])
    assert [*train.targets, *test.targets] == list(Y)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X / 128 - 1, "y": Y}, "runs from -"),
        ({"x": X, "y": Y[:-1]}, "3 images, but y_test has 2 labels"),
        ({"x": X, "y": Y / 2}, "one label"),
        ({"x": X, "y": Y.astype(object)}, "not Python objects"),
        ({"x": np.zeros((12, 5, 5, 4)), "y": Y}, "N×H×W×3"),
    ],
)
def test_unclear_arrays_are_refused(arrays, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read_dataset(write_npz(tmp_path, **arrays))


def test_a_cut_idx_file_is_named(tmp_path):
    path = write_idx(tmp_path) / "train-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DataError, match="train-images-idx3-ubyte is cut short"):
        read_dataset(tmp_path)


def test_labels_name_the_classes_of_arrays(tmp_path):
    assert read_dataset(write_npz(tmp_path), ["z", "y", "x"]).labels == ["z", "y", "x"]
    with pytest.raises(DataError, match=r"3 classes.* 2 labels"):
        read_dataset(write_npz(tmp_path), ["z", "y"])


def test_bgr_swaps_the_channels_of_arrays_only(tmp_path, photos):
    colour = np.stack([X, X // 2, X // 3], axis=-1)
    split = read_dataset(write_npz(tmp_path, x=colour[..., ::-1]), bgr=True).splits["train"]
    assert np.array_equal(split.pictures, colour[:9])
    with pytest.raises(OptionError, match="--bgr is only for arrays"):
        read_dataset(photos, bgr=True)


def classes(*names):
    return dict.fromkeys(names, (0, 0, 0))


def test_classes_match_by_name_across_splits(tmp_path):
    write_photos(tmp_path / "Training_Set", 2, colours=classes("1", "10", "2"))
    write_photos(tmp_path / "valid", 1, colours=classes("10"))
    dataset = read_dataset(tmp_path)
    assert dataset.labels == ["1", "2", "10"]
    assert list(dataset.splits["val"].targets) == [2]
    assert list(dataset.matched_to(["10", "7", "2", "1"]).splits["val"].targets) == [0]
    with pytest.raises(DataError, match="lacks: 10"):
        dataset.matched_to(["1", "2", "x"])


@pytest.mark.parametrize(
    "places",
    [
        ("seg_train", "seg_test"),
        ("TrainData", "testdata"),
        ("training_set/training_set", "test_set/test_set"),
    ],
)
def test_splits_are_found_as_archives_name_them(places, tmp_path):
    for place in places:
        write_photos(tmp_path / place, 1)
    np.save(tmp_path / "labels.npy", Y)
    dataset = read_dataset(tmp_path)
    assert (dataset.labels, set(dataset.splits)) == (["blue", "green", "red"], {"train", "test"})


def test_runs_inside_the_data_are_not_a_class(tmp_path):
    write_photos(tmp_path, 1)
    write_photos(tmp_path / "runs", 1, colours=classes("first"))
    (tmp_path / "runs/first/run.json").touch()
    assert read_dataset(tmp_path).labels == ["blue", "green", "red"]


def test_numbers_that_may_count_from_one_are_not_guessed_at(tmp_path):
    with pytest.raises(DataError, match="one name for each"):
        read_dataset(write_npz(tmp_path, y=Y + 1)).matched_to(list("abcd"))
    assert list(
        read_dataset(write_npz(tmp_path)).matched_to(list("abcd")).to_evaluate().targets
    ) == [0, 1, 2]


def test_a_class_may_be_called_train(tmp_path):
    write_photos(tmp_path, 1, colours=classes("bus", "train"))
    assert read_dataset(tmp_path).labels == ["bus", "train"]


def test_clutter_is_neither_a_class_nor_a_picture(tmp_path):
    root = write_photos(tmp_path / "wrapper", 2)
    for name in ".DS_Store", "red/._0.jpg", "red/Thumbs.db", "__MACOSX/0.jpg", ".git/0.jpg":
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    (root / "red" / "loop").symlink_to(root / "red")
    dataset = read_dataset(tmp_path)
    assert (dataset.labels, len(dataset.splits["train"])) == (["blue", "green", "red"], 6)


def test_a_flat_folder_has_no_labels(photos):
    dataset = read_dataset(photos / "test" / "red")
    assert (dataset.labels, dataset.splits["train"].targets) == ([], None)


def test_mnist_reads_whole(data):
    splits = read_dataset(data / "mnist").splits
    assert splits["train"].pictures.shape == (60_000, 28, 28, 1)
    assert list(splits["test"].targets[:4]) == [7, 2, 1, 0]


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield tmp_path / "served", f"http://127.0.0.1:{http.server_port}/"
        http.shutdown()


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_download_is_announced_checked_and_kept(server, tmp_path, caplog):
    folder, url = server
    digest = sha256(write_npz(folder))
    with pytest.raises(DataError, match="checksum"):
        download(url + "a.npz", "0" * 64, tmp_path / "cache")
    assert not any((tmp_path / "cache").iterdir())
    download(url + "a.npz", digest, tmp_path / "cache")
    assert f"Downloading {url}a.npz" in caplog.text
    (folder / "a.npz").unlink()
    assert sha256(download(url + "a.npz", digest, tmp_path / "cache")) == digest
    with pytest.raises(DataError, match="fetch it elsewhere"):
        download(url + "a.npz", digest, tmp_path / "other")


def test_mnist_and_fashion_mnist_are_fetched_by_name(server, monkeypatch):
    folder, url = server
    hashes = {p.name[:-9]: sha256(p) for p in write_idx(folder, gzip.compress, ".gz").iterdir()}
    monkeypatch.setattr(named, "_KERAS_DATA", url)
    monkeypatch.setattr(named, "_FASHION_SHA256", hashes)
    monkeypatch.setattr(
        named, "_MNIST_SHA256", sha256(write_npz(folder).rename(folder / "mnist.npz"))
    )
    assert read_dataset("mnist").labels == ["0", "1", "2"]
    assert read_dataset("fashion-mnist").labels == ["t-shirt", "trouser", "pullover"]


def test_cifar10_records_are_a_label_and_three_planes(server, monkeypatch):
    folder, url = server
    records = b"".join(bytes([n, *[10] * 1024, *[20] * 1024, *[30] * 1024]) for n in range(10))
    with tarfile.open(folder / "cifar.tar.gz", "w:gz") as archive:
        for name in "data_batch_1.bin", "data_batch_2.bin", "test_batch.bin":
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(records)
            archive.addfile(member, io.BytesIO(records))
    monkeypatch.setattr(named, "_CIFAR_URL", url + "cifar.tar.gz")
    monkeypatch.setattr(named, "_CIFAR_SHA256", sha256(folder / "cifar.tar.gz"))
    dataset = read_dataset("cifar10")
    train = dataset.splits["train"]
    assert train.pictures.shape == (20, 32, 32, 3)
    assert (train.pictures == [10, 20, 30]).all()
    assert dataset.labels[train.targets[3]] == "cat"


def test_an_idx_test_split_that_lacks_a_class_still_fits_named_labels(tmp_path):
    write_idx(tmp_path)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(Y[:9] + 1))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(np.uint8([1, 3, 3])))
    dataset = read_dataset(tmp_path, needed="test").matched_to(["a", "b", "c"])
    assert (list(dataset.splits), list(dataset.to_evaluate().targets)) == (["test"], [0, 2, 2])
