"""What the outputs of another tool's network mean, whether it is a Keras, TFLite or ONNX file."""

import numpy as np

from edgecls.arrays import Floats
from edgecls.errors import ModelError

_MANY = 64


def are_probabilities(outputs: Floats, named: bool, step: float = 0.0) -> bool:
    """Whether these rows, one for each picture, are probabilities. Otherwise they are logits.

    `named` says that its classes have names, and `step` is the size of an integer output's levels.
    What is neither is refused.
    """
    count, rounding = outputs.shape[1], outputs.shape[1] * step / 2
    if not np.isfinite(outputs).all():
        raise ModelError("it gives outputs that are not numbers, so it is damaged")
    if outputs.min() >= 0 and outputs.max() <= 1.001:
        sums = outputs.sum(axis=1)
        # Rounding takes many small probabilities down to zero, but few up.
        if count > 1 and not 0.99 - rounding <= sums.min() <= sums.max() <= 1.01 + min(
            rounding, 0.1
        ):
            raise ModelError(
                "its scores do not add up to 1, as with a sigmoid for each class, or a model that "
                "is no classifier. edgecls gives one label for each image, so the model must end "
                "in a softmax or in logits"
            )
        return True
    unit_length = count > 2 and np.allclose(np.linalg.norm(outputs, axis=1), 1, atol=0.01 + step)
    like_features = outputs.min() >= 0 and (count >= _MANY or count == 1)
    if unit_length or (like_features and not named):
        raise ModelError(
            "its outputs look like features or a measurement, not like scores of classes"
            + ("" if unit_length else ". If it is a classifier, give its --labels")
        )
    return False
