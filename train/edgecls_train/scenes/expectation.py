"""The accuracy to expect on new scenes, from answers for scenes that the model had not seen."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgecls.arrays import Indices
from edgecls.display.numbers import listed
from edgecls.modelfile.manifest import NO_ESTIMATE, ModelWarning
from edgecls.tasks.scores.intervals import share_interval
from edgecls_train.data.examples import class_weights
from edgecls_train.scenes.grouping import Scenery

_ENOUGH_CLASSES = 0.8
_LEAST_CORRELATION = 0.2  # assumed within a scene, since answers that are all right cannot show it


def can_estimate(targets: Indices, classes: int) -> bool:
    """Whether held-out pictures with these targets speak for the whole model."""
    return len(np.unique(targets)) > _ENOUGH_CLASSES * classes


def expected_accuracy(
    right: NDArray[np.bool_], targets: Indices, scenes: Indices
) -> dict[str, float]:
    """Every class counts the same. A scene's pictures count for less than as many separate ones."""
    weights = class_weights(targets) / len(targets)
    accuracy = min(1.0, float(weights @ right))
    _, scenes = np.unique(scenes, return_inverse=True)
    alone, together = weights @ weights, np.sum(np.bincount(scenes, weights) ** 2)
    worth = float(1 / (alone + _LEAST_CORRELATION * (together - alone)))
    if variance := np.sum(np.bincount(scenes, weights * (right - accuracy)) ** 2) * (
        not right.all()
    ):
        worth = min(worth, accuracy * (1 - accuracy) / float(variance))
    low, high = share_interval(accuracy, worth)
    figures = {"accuracy": accuracy, "low": low, "high": high, "count": len(right)}
    return {f"expected_{name}": value for name, value in figures.items()}


def doubts(scenery: Scenery, labels: Sequence[str], counted: Indices) -> list[ModelWarning]:
    """What limits the estimate. `counted` are the targets of the pictures that it comes from."""
    missing = sorted(set(range(len(labels))) - set(counted.tolist()))
    lone = listed([labels[target] for target in scenery.lone], 5)
    if not missing:
        cause = None
    elif scenery.lone and scenery.fixed_camera:
        undated = "" if scenery.dated else ", as far as their names and EXIF data tell"
        cause = (
            f"Most images of these classes come from a fixed camera on one day{undated}: {lone}. "
            "Take more with `edgecls capture`, on other days and in other light."
        )
    elif scenery.lone:
        cause = (
            f"Most images of {lone} show one scene or object. Add images of other objects, in "
            "other places and on other days."
        )
    else:
        cause = (
            f"No whole scene of {listed([labels[target] for target in missing], 5)} could be "
            "spared for validation. Add images of more scenes or days, or use --arch auto, which "
            "cross-validates."
        )
    if not can_estimate(counted, len(labels)):
        return [
            ModelWarning(NO_ESTIMATE, f"The accuracy on new images cannot be estimated. {cause}")
        ]
    warnings = []
    if cause:
        left_out = f"The expected accuracy leaves out {len(missing)} of {len(labels)} classes."
        warnings.append(ModelWarning("partial-estimate", f"{left_out} {cause}"))
    if scenery.unchecked:
        message = (
            "The expected accuracy may be too high. Similar images could not be grouped, because "
            "MobileNetV4's weights could not be downloaded. Train once with a connection."
        )
        warnings.append(ModelWarning("ungrouped", message))
    return warnings
