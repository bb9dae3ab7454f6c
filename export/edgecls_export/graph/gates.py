"""Hard-swish, swish and squeeze-excite, as a product of values and a gate.

As one operation, such an activation cannot be rescaled, and its channels differ too much for one
int8 scale. A product can: its values may be rescaled by any factor that its gate's filter undoes.
"""

import numpy as np

from edgecls_export.graph.network import Function, Linear, Step
from edgecls_export.graph.pointwise import per_channel
from edgecls_train.backend import keras, tf


def product(name: str, values: int, gate: int) -> Step:
    return Step(
        name=name, sources=[values, gate], function=tf.multiply, keeps_channels=True, gate=gate
    )


def as_gate(name: str, activation: Function, steps: list[Step], source: int) -> list[Step]:
    """The steps for a self-gating activation that alone reads a convolution, or else none."""
    before, first = steps[source], len(steps)
    if not isinstance(before, Linear) or before.activation or before.kernel.ndim != 4:
        return []
    channels = len(before.bias)
    if activation is keras.activations.hard_silu:  # x / 6 × relu6(x + 3)
        before.scale_outputs(np.full(channels, 1 / 6, np.float32), np.zeros(channels, np.float32))
        before.divisor, before.floor = 6.0, -3.2
        gate = per_channel(f"{name}_gate", source, channels, gain=6, shift=3)
        gate.activation = tf.nn.relu6
        return [gate, product(name, source, first)]
    if activation is keras.activations.silu:
        before.floor = -9.0
        sigmoid = keras.activations.sigmoid
        return [
            per_channel(f"{name}_gate", source, channels, gain=1, shift=0),
            Step(name=f"{name}_sigmoid", sources=[first], function=sigmoid, moves_values=True),
            product(name, source, first + 1),
        ]
    return []
