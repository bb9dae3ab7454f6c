"""Scoring a network's raw outputs."""

import numpy as np

from edgecls.metrics import AutoencoderScores, ClassifierScores
from edgecls.results import Floats
from edgecls_train.examples import Examples

Scores = ClassifierScores | AutoencoderScores


def score(outputs: Floats, examples: Examples, labels: list[str]) -> Scores:
    if labels:
        return ClassifierScores.of(labels, examples.targets, outputs.argmax(axis=1))
    error = outputs - examples.pixels() / np.float32(255)
    return AutoencoderScores(len(examples), float(np.mean(error**2)))


def headline(scores: Scores, split: str) -> dict[str, float]:
    """The one figure that sums up `scores`, keyed as in a manifest's metrics."""
    if isinstance(scores, ClassifierScores):
        return {f"{split}_accuracy": scores.accuracy}
    return {f"{split}_mse": scores.mse}
