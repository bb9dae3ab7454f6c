"""The networks that the search chooses among."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgecls.preprocessing.spec import InputSpec
from edgecls_devices import Estimate, NetworkWork
from edgecls_train.backbones import BACKBONES

FROM_SCRATCH = "tiny"


@dataclass(frozen=True)
class Candidate:
    """A network at one input size. A backbone's head reads the features pooled at `cuts`."""

    network: str
    cuts: tuple[str, ...]
    spec: InputSpec
    work: NetworkWork
    estimate: Estimate

    @property
    def ms(self) -> float:
        return self.estimate.ms

    @property
    def architecture(self) -> str:
        if not self.cuts:
            return self.network
        names = [unit.name for unit in BACKBONES[self.network].units]
        depth = names.index(self.cuts[-1]) + 1
        return self.network + (f", {depth} of {len(names)} layers" if depth < len(names) else "")

    def __str__(self) -> str:
        width, height = self.spec.width, self.spec.height
        return f"{self.architecture}, {width if width == height else f'{width}×{height}'} px"


def cut_choices(cuts: Sequence[str]) -> list[tuple[str, ...]]:
    """Each depth, with the shallowest beside it: its colours and textures cost next to nothing."""
    return [tuple(dict.fromkeys((cuts[0], cut))) for cut in cuts]
