"""Estimating photo-to-label time on a board, from counts of work and without running anything."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from edgecls.display.numbers import roughly
from edgecls.errors import OptionError
from edgecls_devices.profile import Core, Memory, cores, find_profile

# How far the truth may be from the estimate, as a factor either way.
PUBLISHED_SPREAD = 1.7
MEASURED_SPREAD = 1.3


@dataclass(frozen=True)
class NetworkWork:
    """What one int8 inference does. A MAC is a multiplication and an addition."""

    convolution_macs: float
    depthwise_macs: float
    dense_macs: float
    outputs: float
    layers: float


@dataclass(frozen=True)
class PhotoWork:
    """What it takes, on average, to turn one of the user's pictures into the model's input."""

    encoded_bytes: float
    decoded_values: float
    input_values: float


@dataclass(frozen=True)
class Estimate:
    ms: float
    low: float
    high: float

    def __str__(self) -> str:
        low, high = (roughly(each, 2) for each in (self.low, self.high))
        return f"an estimated {roughly(self.ms)} ms ({low} to {high})"


@dataclass(frozen=True)
class Speed:
    """How fast one core of a board gets through the costs in its kind of core's table."""

    device: str
    core: Core
    network_costs_per_ms: float
    photo_costs_per_ms: float
    spread: float
    method: str
    memory: Memory | None = None  # of a microcontroller

    def estimate(self, network: NetworkWork, photo: PhotoWork) -> Estimate:
        ms = cost(self.core, network) / self.network_costs_per_ms
        ms += cost(self.core, photo) / self.photo_costs_per_ms
        return Estimate(ms, ms / self.spread, ms * self.spread)


def cost(core: Core, work: NetworkWork | PhotoWork) -> float:
    return sum(core.costs[name] * amount for name, amount in asdict(work).items())


def find_speed(device: str) -> Speed:
    """From a profile, or from a `.json` file that `edgecls bench --json` wrote on a real board."""
    if device.endswith(".json"):
        return _measured_speed(Path(device))
    profile = find_profile(device)
    core, rate = cores()[profile.core], profile.costs_per_ms
    return Speed(profile.name, core, rate, rate, PUBLISHED_SPREAD, profile.basis, profile.memory)


def _measured_speed(path: Path) -> Speed:
    try:
        report = json.loads(path.read_bytes())
        result = next(
            each
            for each in report["results"]
            if (each["precision"], each["threads"]) == ("int8", 1) and not each["throttled"]
        )
        machine, stages = report["machine"], result["stages_ms"]
        core = _nearest_core(machine["core"], machine["bits"])
        return Speed(
            machine["cpu"],
            core,
            cost(core, NetworkWork(**result["network_work"])) / stages["infer"],
            cost(core, PhotoWork(**result["photo_work"])) / (stages["decode"] + stages["resize"]),
            MEASURED_SPREAD,
            f"counts of work, scaled by the timings in {path.name}",
        )
    except (OSError, ValueError, KeyError, TypeError, StopIteration, ZeroDivisionError) as error:
        raise OptionError(
            f"{path} holds no unthrottled, one-thread timing of an int8 model. "
            "On the board, run: edgecls bench model.int8.tflite --json > board.json"
        ) from error


def _nearest_core(part: str | None, bits: int) -> Core:
    """`part` is None off Arm."""
    if part is None:
        return cores()["x86"]
    if bits == 32:
        return cores()["cortex-a7"]
    return next((core for core in cores().values() if core.part == part), cores()["cortex-a76"])
