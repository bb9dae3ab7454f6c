"""A network's normalisation, in integers."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from edgecls_export.graph.network import Linear, Network, Step
from edgecls_export.graph.pointwise import across_channels
from edgecls_train.backend import tf
from edgecls_train.normalization.affine import as_affine


def with_integer_entrance(network: Network, name: str) -> Network:
    """The steps before the first weights become one convolution of a pixel's channels."""
    steps, shape = network.steps, network.picture_shape
    outputs = network.activations(tf.zeros((1, *shape)))
    pairs = zip(steps, outputs, strict=True)
    count = len([*takewhile(lambda pair: _keeps_pixels(*pair, shape), pairs)])
    if count == 1 and steps[0].function is tf.identity:
        return network
    before = replace(network, steps=steps[:count])
    matrix = as_affine(lambda x: before.activations(network.scaled(x))[-1], shape, name)
    assert network.pixel_scale
    scale, zero_point = network.pixel_scale.scale, network.pixel_scale.zero_point
    kernel, bias = (
        matrix[:-1] / np.float32(scale),
        matrix[-1] + zero_point * matrix[:-1].sum(axis=0),
    )
    mixing = across_channels(steps[0].name, 0, kernel, bias)

    def moved(position: int) -> int:
        return max(1, position - count + 2)

    later = [
        replace(step, sources=[*map(moved, step.sources)], gate=step.gate and moved(step.gate))
        for step in steps[count:]
    ]
    return replace(
        network,
        steps=[Step(name="pixels", sources=[], function=tf.identity), mixing, *later],
        positions={call: moved(at) for call, at in network.positions.items()},
    )


def _keeps_pixels(step: Step, output: tf.Tensor, shape: tuple[int, ...]) -> bool:
    mixes_places = isinstance(step, Linear) and step.kernel.shape[:2] != (1, 1)
    return output.shape[1:] == shape and not (mixes_places or step.activation)
