"""Evening out the channels of each tensor, which must all share one int8 scale.

Dividing a channel by some factor where it is made, and multiplying it back where it is read,
leaves the float network as it was. A few huge channels then no longer squeeze the rest into a
handful of levels.
"""

from dataclasses import dataclass, field

import numpy as np

from edgecls.arrays import Floats
from edgecls.tasks.autoencoder import CODE
from edgecls_export.graph.network import Linear, Network, Step
from edgecls_export.int8.ranges import observe, peak_to_cover
from edgecls_train.backend import tf
from edgecls_train.data.examples import Examples

_QUIETEST = 0.05  # of a tensor's median channel. One that was silent so far may not stay so.
_SHARE = 0.65


@dataclass
class _Stream:
    """Tensors whose channels scale together, since only sums, pools and gates lie between."""

    positions: list[int] = field(default_factory=list)
    readers: list[Linear] = field(default_factory=list)


def equalize(network: Network, training: Examples) -> None:
    def channel_peaks(outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        told = (step.telling(x) for step, x in zip(network.steps, outputs, strict=True))
        return [tf.reduce_max(tf.abs(x), axis=range(x.shape.rank - 1)) for x in told]

    peaks = [peak_to_cover(network, each) for each in observe(network, training, channel_peaks)]
    for stream in _streams(network.steps):
        peak = np.max([peaks[position] for position in stream.positions], axis=0)
        if not peak.any():
            continue
        factor = np.maximum(peak, _QUIETEST * np.median(peak[peak > 0]))
        # A depthwise filter has a scale for each input channel, and takes any factor for free.
        # Other filters would only inherit the imbalance, so they take only a share of it.
        if mixing := [reader for reader in stream.readers if not reader.depthwise]:
            reach = np.max([_input_reach(reader) for reader in mixing], axis=0)
            factor = factor**_SHARE / np.maximum(reach, _QUIETEST) ** (1 - _SHARE)
        scale = (factor / factor.mean()).astype(np.float32)
        for position in stream.positions:
            step = network.steps[position]
            step.divisor = step.divisor * scale
            if isinstance(step, Linear):
                step.scale_outputs(np.reciprocal(scale), np.zeros_like(scale))
        for reader in stream.readers:
            reader.kernel = reader.kernel * scale[:, None]


def _input_reach(step: Linear) -> Floats:
    """How near each input channel's weights come to the largest of their filters."""
    relative = np.abs(step.kernel) / (127 * step.kernel_scales())
    return relative.reshape(-1, *step.kernel.shape[-2:]).max(axis=(0, 2)).astype(np.float32)


def _streams(steps: list[Step]) -> list[_Stream]:
    """The streams that can be rescaled exactly."""
    owner = list(range(len(steps)))
    for position, step in enumerate(steps):
        if step.keeps_channels:
            joined = {owner[source] for source in step.sources if source != step.gate}
            owner = [position if each in joined else each for each in owner]
    streams = {each: _Stream() for each in owner}
    fixed = {owner[0], owner[-1]}
    for position, step in enumerate(steps):
        streams[owner[position]].positions.append(position)
        # ReLU6 would clip elsewhere, and a code means the same in every variant.
        if step.activation not in (None, tf.nn.relu) or step.name == CODE:
            fixed.add(owner[position])
        if isinstance(step, Linear):
            streams[owner[step.sources[0]]].readers.append(step)
        elif not step.keeps_channels:
            fixed.update(owner[each] for each in (position, *step.sources))
        elif step.gate is not None:
            fixed.add(owner[step.gate])
    return [stream for key, stream in streams.items() if key not in fixed]
