"""From a float network to int8 ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from edgecls.arrays import Floats
from edgecls.system.terminal import say
from edgecls_export.graph.network import Network
from edgecls_export.int8.equalization import equalize
from edgecls_export.int8.ranges import calibrate
from edgecls_export.int8.repair import acceptable_variance, measure_noise, spare_worst, tighten
from edgecls_export.int8.rounding import round_weights
from edgecls_train.data.examples import Examples

# The share of a network's MACs that may stay in float: at first, and each time that fails.
_FLOAT_SHARES = (0.06, 0.06, 0.5, 0.8)


def int8_attempts(
    network: Network,
    training: Examples,
    validation_scores: Floats | None,
    title: str = "Layers",
    float_shares: Sequence[float] = _FLOAT_SHARES,
) -> Iterator[Network]:
    """The fastest int8 network that should answer as `network` does, and then safer ones."""
    network = network.copy()
    equalize(network, training)
    round_weights(network, training)
    calibrate(network, training)
    noise = measure_noise(network, training[::-1])  # from the end, which calibration saw least of
    shares = noise.variance / (noise.variance.sum() or 1)
    worst = (f"{network.steps[p].name} {shares[p]:.0%}" for p in np.argsort(-shares)[:3])
    say(f"{title} with the largest share of the int8 error: {', '.join(worst)}")

    wanted = np.inf if validation_scores is None else acceptable_variance(validation_scores)
    for number, most_macs in enumerate(float_shares):
        if number == 1:
            say("That int8 file differs too much from the Keras model. Trying narrower ranges.")
            tighten(network, training)
            noise, wanted = measure_noise(network, training[::-1]), 0
        attempt = network.copy()
        spared = [attempt.steps[p] for p in spare_worst(network, noise, wanted, most_macs)]
        for step in spared:
            step.range = None
        if spared:
            say(f"Keeping in float: {', '.join(step.name for step in spared)}")
        yield attempt
