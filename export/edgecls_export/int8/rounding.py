"""Rounding weights so that their errors cancel on real pictures.

Weights are rounded one input at a time, and those not yet rounded make up for the error as far as
the inputs are correlated (Frantar et al., GPTQ, 2022). The bias takes the error's mean.
"""

import math
from functools import reduce

import numpy as np
from scipy.linalg import cholesky, inv

from edgecls.arrays import Floats
from edgecls_export.graph.network import Linear, Network
from edgecls_export.int8.ranges import observe, summaries
from edgecls_train.backend import tf
from edgecls_train.data.examples import Examples

_PICTURES = 192
_MOST_INPUTS = 1500  # the work grows with the cube of this
_DAMPING = 0.02
_BLOCK = 64


def round_weights(network: Network, training: Examples) -> None:
    """Put every kernel on its int8 grid, where the converter's own rounding will leave it."""
    linears = [step for step in network.steps if isinstance(step, Linear)]

    def moments(outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        return [_second_moments(step, outputs[step.sources[0]]) for step in linears]

    batches = summaries(network, training[:_PICTURES], moments)
    seen = reduce(lambda a, b: [*map(tf.add, a, b)], batches)  # too large to keep apart
    rounded = [_rounded(step, each.numpy()) for step, each in zip(linears, seen, strict=True)]

    def mean_errors(outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        errors = [
            step.function(outputs[step.sources[0]], kernel - step.kernel)
            for step, kernel in zip(linears, rounded, strict=True)
        ]
        return [tf.reduce_mean(x, axis=range(x.shape.rank - 1)) for x in errors]

    drifts = observe(network, training[:_PICTURES], mean_errors)
    for step, kernel, drift in zip(linears, rounded, drifts, strict=True):
        step.kernel, step.bias = kernel, step.bias - drift.mean(axis=0)


def _second_moments(step: Linear, x: tf.Tensor) -> tf.Tensor:
    """The covariance of a filter's inputs, or an empty tensor where plain rounding will do."""
    inputs = math.prod(step.kernel.shape[:-1])
    if step.depthwise or inputs > _MOST_INPUTS:
        return tf.zeros((0, 0))
    if inputs > x.shape[-1]:
        window = [1, *step.kernel.shape[:2], 1]
        x = tf.image.extract_patches(x, window, [1, 3, 3, 1], [1] * 4, "SAME")
    rows = tf.reshape(x, (-1, inputs))
    rows -= tf.reduce_mean(rows, axis=0)
    return tf.matmul(rows, rows, transpose_a=True)


def _rounded(step: Linear, covariance: Floats) -> Floats:
    scales = step.kernel_scales()
    levels = (step.kernel / scales).astype(np.float64)
    if not covariance.any():
        return (np.rint(levels) * scales).astype(np.float32)
    order = np.argsort(-covariance.diagonal())  # the liveliest first, while others can still help
    wanted = levels.reshape(len(order), -1)[order]
    # The converter finds each filter's scale from its largest weight, so that one must not move.
    anchors = np.where(np.abs(wanted) > 126.999, np.rint(wanted), 0)
    damped = covariance[np.ix_(order, order)].astype(np.float64)
    damped += _DAMPING * damped.diagonal().mean() * np.eye(len(order))
    spread = cholesky(inv(damped, assume_a="pos"))
    for start in range(0, len(order), _BLOCK):
        end = min(start + _BLOCK, len(order))
        errors = np.empty_like(wanted[start:end])
        for row in range(start, end):
            chosen = np.where(anchors[row], anchors[row], np.rint(wanted[row]).clip(-127, 127))
            errors[row - start] = (wanted[row] - chosen) / spread[row, row]
            wanted[row] = chosen
            wanted[row + 1 : end] -= np.outer(spread[row, row + 1 : end], errors[row - start])
        wanted[end:] -= spread[start:end, end:].T @ errors
    return (wanted[np.argsort(order)].reshape(levels.shape) * scales).astype(np.float32)
