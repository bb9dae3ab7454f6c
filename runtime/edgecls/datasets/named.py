"""Well-known data sets, by name."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from edgecls.arrays import Pixels
from edgecls.datasets.arrays.conversion import from_arrays
from edgecls.datasets.arrays.idx import read_idx_folder
from edgecls.datasets.arrays.numpy_files import read_npz
from edgecls.datasets.dataset import Dataset
from edgecls.errors import require_extra
from edgecls.system.files import cache_folder

_KERAS_DATA = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
_MNIST_SHA256 = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
_CIFAR_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
_CIFAR_SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_CIFAR_LABELS = "airplane,automobile,bird,cat,deer,dog,frog,horse,ship,truck"
_FASHION_SHA256 = {
    "train-images-idx3": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
    "train-labels-idx1": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
    "t10k-images-idx3": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
    "t10k-labels-idx1": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
}
_FASHION_LABELS = "t-shirt,trouser,pullover,dress,coat,sandal,shirt,sneaker,bag,ankle boot"


def _digits() -> Dataset:
    require_extra("train", "The digits data set", "sklearn")
    from sklearn.datasets import load_digits

    digits = load_digits()
    pictures, targets = digits.images / 16, digits.target
    test = np.arange(len(targets)) % 5 == 0
    return from_arrays(
        {
            "x_train": pictures[~test],
            "y_train": targets[~test],
            "x_test": pictures[test],
            "y_test": targets[test],
        }
    )


def _mnist() -> Dataset | None:
    return read_npz(_fetch("mnist", _KERAS_DATA + "mnist.npz", _MNIST_SHA256))


def _fashion_mnist() -> Dataset | None:
    files = [
        _fetch("fashion-mnist", f"{_KERAS_DATA}{stem}-ubyte.gz", sha256)
        for stem, sha256 in _FASHION_SHA256.items()
    ]
    dataset = read_idx_folder(files[0].parent)
    return dataset and dataset.named(_FASHION_LABELS.split(","))


def _cifar10() -> Dataset:
    """The binary edition: each record is a label byte, then planes of red, green and blue."""
    import tarfile

    batches = {}
    with tarfile.open(_fetch("cifar10", _CIFAR_URL, _CIFAR_SHA256), "r|gz") as archive:
        for member in archive:
            if member.name.endswith(".bin") and (file := archive.extractfile(member)):
                batches[Path(member.name).name] = np.frombuffer(file.read(), np.uint8)
    arrays: dict[str, Pixels] = {}
    for split, prefix in {"train": "data_batch", "test": "test_batch"}.items():
        chosen = [batches[name] for name in sorted(batches) if name.startswith(prefix)]
        records = np.concatenate(chosen).reshape(-1, 1 + 3 * 32 * 32)
        arrays[f"x_{split}"] = records[:, 1:].reshape(-1, 3, 32, 32)
        arrays[f"y_{split}"] = records[:, 0]
    return from_arrays(arrays).named(_CIFAR_LABELS.split(","))


def _fetch(name: str, url: str, sha256: str) -> Path:
    from edgecls.datasets.download import download

    return download(url, sha256, cache_folder() / "data" / name)


NAMED: dict[str, Callable[[], Dataset | None]] = {
    "digits": _digits,
    "mnist": _mnist,
    "fashion-mnist": _fashion_mnist,
    "cifar10": _cifar10,
}
