"""Arrays of pictures and labels, whatever file held them."""

import math
import re
from collections.abc import Mapping

import numpy as np

from edgecls.arrays import Array, Pixels
from edgecls.datasets.dataset import SPLIT_NAMES, Dataset, Split
from edgecls.display.numbers import listed, natural_order
from edgecls.errors import DataError
from edgecls.system.files import scratch_file

_ROLES = {
    **dict.fromkeys(("x", "feature", "image", "picture", "data"), "pictures"),
    **dict.fromkeys(("y", "label", "target"), "labels"),
}


def role_of(name: str) -> tuple[str, str] | None:
    """The split and the role that a name such as `x_train` or `t10k-labels-idx1` stands for."""
    words = [word.removesuffix("s") for word in re.split(r"[^a-z0-9]+", name.lower())]
    roles = {_ROLES[word] for word in words if word in _ROLES}
    if not roles or "name" in words:
        return None
    split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "train")
    return split, "labels" if "labels" in roles else "pictures"


def from_arrays(arrays: Mapping[str, Array], only: str | None = None) -> Dataset:
    """With `only`, the other splits need no pictures, and just add their classes."""
    names: dict[str, dict[str, str]] = {"pictures": {}, "labels": {}}
    for name in arrays:
        if found := role_of(name):
            split, role = found
            if (rival := names[role].setdefault(split, name)) != name:
                raise DataError(f"Both {rival} and {name} look like the {split} {role}. Keep one.")
    if not names["pictures"]:
        raise DataError(
            f"None of these arrays is named as images: {listed(list(arrays))}. "
            "Use x_train, y_train, x_test and y_test."
        )
    orphans = [name for split, name in names["labels"].items() if split not in names["pictures"]]
    if orphans and not only:
        raise DataError(f"{orphans[0]} holds labels, but the images for them are missing.")

    values = {split: _as_labels(arrays[name], name) for split, name in names["labels"].items()}
    found_in = {split: np.unique(each, return_inverse=True) for split, each in values.items()}
    labels = sorted({str(v) for each, _ in found_in.values() for v in each}, key=natural_order)
    splits = {}
    for split, name in names["pictures"].items():
        pictures, targets = _as_pixels(arrays[name], name), None
        if split in values:
            distinct, inverse = found_in[split]
            targets = np.array([labels.index(str(value)) for value in distinct], np.intp)[inverse]
            if len(targets) != len(pictures):
                raise DataError(
                    f"{name} has {len(pictures)} images, "
                    f"but {names['labels'][split]} has {len(targets)} labels."
                )
        splits[split] = Split(pictures, targets)
    numbered = bool(values) and all(each.dtype.kind == "i" for each in values.values())
    return Dataset(labels, splits, numbered)


def _as_pixels(array: Array, name: str) -> Pixels:
    shape = array.shape
    if array.ndim == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
        array = array.reshape(len(array), side, side)
    elif array.ndim == 2 and 3 * (side := math.isqrt(shape[1] // 3)) ** 2 == shape[1] > 0:
        array = _unflattened_colour(array, side)
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[3] not in (1, 3) or not array.size:
        raise DataError(
            f"{name} has shape {shape}. Images are N×H×W (grey) or N×H×W×3, with no fourth "
            "channel. Flattened ones must be square."
        )
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} holds {array.dtype}, not numbers.")
    low, high = float(array.min()), float(array.max())
    if not 0 <= low <= high <= 255:
        raise DataError(
            f"{name} runs from {low:g} to {high:g}. Pixels run from 0 to 255 or from 0 to 1: "
            "save them before normalising."
        )
    scale = 255.0 if high <= 1 else 1.0
    with scratch_file() as file:
        for start in range(0, len(array), 256):  # in pieces, so that none of it stays in memory
            file.write(np.rint(array[start : start + 256] * scale).astype(np.uint8).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r", shape=array.shape))


def _unflattened_colour(rows: Array, side: int) -> Array:
    """Channels last, or in planes as CIFAR has them: whichever makes clearly smoother pictures."""
    last, planes = rows.reshape(-1, side, side, 3), rows.reshape(-1, 3, side, side)
    readings = (last, planes.transpose(0, 2, 3, 1))
    if rows.dtype.kind in "biuf" and rows.size and side > 1:
        samples = [each[:64].astype(np.float32) for each in readings]
        roughness = [sum(np.abs(np.diff(s, axis=axis)).mean() for axis in (1, 2)) for s in samples]
        if min(roughness) < 0.8 * max(roughness):
            return readings[int(np.argmin(roughness))]
    return rows


def _as_labels(array: Array, name: str) -> Array:
    """One integer or text for each picture."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 1 and array.dtype.kind in "US":
        return (
            np.char.decode(array, "utf-8", "backslashreplace") if array.dtype.kind == "S" else array
        )
    if array.dtype.kind in "biuf" and np.isfinite(array).all():
        if array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
            return array.argmax(axis=1)
        if array.ndim == 1 and (array == array.astype(np.int64)).all():
            return array.astype(np.int64)
    raise DataError(
        f"{name} ({array.dtype}, shape {array.shape}) must give each image one label: "
        "a whole number, a text or a one-hot row."
    )
