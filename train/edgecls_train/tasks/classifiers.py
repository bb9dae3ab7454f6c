"""Running and changing a classifier's Keras networks, as the runtime would run their files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Floats, Outputs
from edgecls.datasets.dataset import same_class
from edgecls.tasks.classification import UNFAMILIARITY, Classification
from edgecls.tasks.task import SCORES
from edgecls_train.backend import keras, layers
from edgecls_train.data.examples import Examples
from edgecls_train.fit.inference import outputs_of
from edgecls_train.rejection.features import Features

if TYPE_CHECKING:
    from edgecls_train.run.record import Run


def kept_by_quick(task: Classification, scores: Floats, unfamiliarity: Floats) -> NDArray[np.bool_]:
    """Which pictures a quick network with these outputs answers, as the runtime decides it."""
    pairs = zip(scores, unfamiliarity, strict=True)
    return np.array([not task.passes_on({SCORES: s, UNFAMILIARITY: u}) for s, u in pairs])


def labels_by(run: "Run", examples: Examples, spelled: Sequence[str]) -> NDArray[Any]:
    """Each picture's label, or an empty one."""
    rows = _outputs(run, examples)
    if run.quick_part:
        pairs = zip(_outputs(run.quick_part, examples), rows, strict=True)
        rows = [main if run.task.passes_on(quick) else quick for quick, main in pairs]
    pixels = np.zeros(run.input.shape, np.uint8)  # a classifier's answer does not look at them
    return np.array([same_class(run.task.answer(row, pixels).label or "", spelled) for row in rows])


def with_labels(model: keras.Model, old: Sequence[str], new: Sequence[str]) -> keras.Model:
    """For a network that ends in one dense layer. A class that it had keeps its weights."""
    last, spelled = model.layers[-1], [same_class(label, new) for label in old]
    kernel, bias = last.get_weights()
    rows = [spelled.index(label) if label in spelled else len(old) for label in new]
    head = layers.Dense(len(new), activation="softmax", name=last.name)
    changed = keras.Model(model.input, head(last.input), name=model.name)
    head.set_weights([np.c_[kernel, kernel.mean(axis=1)][:, rows], np.r_[bias, bias.mean()][rows]])
    return changed


def _outputs(run: "Run", examples: Examples) -> list[Outputs]:
    model, detector, examples = run.load_model(), run.load_detector(), examples.at(run.input)
    rows = [{SCORES: scores} for scores in outputs_of(model, examples)]
    if detector:
        scores = detector.scores(Features(model, detector.taps)(examples))
        for row, score in zip(rows, scores, strict=True):
            row[UNFAMILIARITY] = score
    return rows
