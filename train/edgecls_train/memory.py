"""Estimating a classifier's RAM and flash in TFLite Micro, before it is trained."""

import math

from edgecls.errors import EdgeclsError
from edgecls_devices import Memory, Speed
from edgecls_train.architectures.calls import unroll
from edgecls_train.backend import keras, layers
from edgecls_train.rejection.detector import axes_for
from edgecls_train.rejection.features import Features

_FUSED = (layers.Activation, layers.BatchNormalization, layers.ReLU, layers.Rescaling, keras.Model)
_FILTERS = (layers.Conv2D, layers.DepthwiseConv2D, layers.Dense)
# Bytes of the arena and of the file, besides values and weights: for each channel of a filter, for
# each operation, and once. They are rounded up from the files that export writes.
_PER_CHANNEL, _PER_OPERATION, _ONCE = (8, 13), (280, 330), (1500, 4000)
_OPERATIONS_TO_REJECT, _RISES = 26, 6


def estimate_memory(
    model: keras.Model, shape: tuple[int, ...], classes: int, headless: bool = False
) -> Memory:
    """With rejection. A `headless` model gives features, and will get a dense layer on each."""
    calls, shapes, owners = unroll(model), {-1: (1, *shape)}, {-1: -1}
    weights = channels = 0
    for position, call in enumerate(calls):
        layer, given = call.layer, [shapes[source] for source in call.sources]
        shapes[position] = layer.compute_output_shape(given if len(given) > 1 else given[0])
        owners[position] = owners[call.sources[0]] if isinstance(layer, _FUSED) else position
        if isinstance(layer, _FILTERS):
            weights += math.prod(layer.kernel.shape)
            channels += shapes[position][-1]
    # A tensor stays in the arena until the last operation that reads it.
    last_read = {owners[source]: at for at, call in enumerate(calls) for source in call.sources}
    operations = set(owners.values()) - {-1}
    peak = max(
        math.prod(shapes[at])
        + sum(math.prod(shapes[made]) for made, until in last_read.items() if made < at <= until)
        for at in operations
    )

    widths, count = [each.shape[-1] for each in model.outputs], len(operations)
    if headless:  # rejection reads the first features and the last
        weights, channels = weights + sum(widths) * classes, channels + len(widths) * classes
        tapped, count = widths[0] + widths[-1], count + 2 * len(widths)
    else:
        tapped = Features(model).count
    weights += tapped * (2 * axes_for(tapped) + classes + _RISES + 3)
    channels, count = channels + 2 * tapped + axes_for(tapped), count + _OPERATIONS_TO_REJECT
    ram, flash = (
        values + channels * each + count * per_operation + once
        for values, each, per_operation, once in zip(
            (peak, weights), _PER_CHANNEL, _PER_OPERATION, _ONCE, strict=True
        )
    )
    return Memory(ram / 1000, flash / 1000)


def check_memory(model: keras.Model, classes: int, speed: Speed, name: str) -> None:
    if not speed.memory:
        return
    needed = estimate_memory(model, model.input_shape[1:], classes)
    if not speed.memory.holds(needed):
        raise EdgeclsError(
            f"{name} needs about {needed}, and {speed.device} has {speed.memory}. Use a smaller "
            "--size, or let the search choose: drop --arch and --from."
        )
