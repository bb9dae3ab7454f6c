"""The defect detectors that the search chooses among."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edgecls.preprocessing.resize import view_size
from edgecls.preprocessing.spec import MAX_SIDE, InputSpec
from edgecls_train.backbones import BACKBONES
from edgecls_train.data.problem import Problem
from edgecls_train.settings import Settings

# Of a backbone's `patch_cuts`. The first is where the search starts.
DEEP, SHALLOW, FINE = DEPTHS = (1, 2, 3), (1, 2), (0, 1, 2)
BANK_SIZES = (256, 1024)
MOST_CELLS = 4096

_SIDES = (96, 128, 176, 240, 320, 416)  # of a square with as many pixels
_FAST_SIDES = (64, 96)
_STEP = 16  # the coarsest stride
_MOST_ENLARGED = 2
_SURVEYED_PICTURES = 32


@dataclass(frozen=True)
class Candidate:
    network: str
    depth: tuple[int, ...]
    spec: InputSpec
    bank_size: int = 0  # or Gaussians

    @property
    def cuts(self) -> list[str]:
        return [BACKBONES[self.network].patch_cuts[at] for at in self.depth]

    @property
    def cells(self) -> int:
        stride = 4 if self.depth == FINE else 8
        return math.ceil(self.spec.height / stride) * math.ceil(self.spec.width / stride)

    @property
    def architecture(self) -> str:
        names = [unit.name for unit in BACKBONES[self.network].units]
        layers = "+".join(str(names.index(cut) + 1) for cut in self.cuts)
        normal = f"bank of {self.bank_size}" if self.bank_size else "Gaussians"
        return f"{self.network}, layers {layers}, {normal}"

    def __str__(self) -> str:
        return f"{self.architecture}, {self.spec.width}×{self.spec.height} px"


def list_inputs(problem: Problem, settings: Settings) -> list[InputSpec]:
    """In the proportions of the photos, the smallest first."""
    if settings.size:
        return [problem.spec]
    photos = problem.training.balanced_sample(_SURVEYED_PICTURES, 0).originals()
    width, height = np.median([view_size(each, problem.spec) for each in photos], axis=0)
    own = math.sqrt(width * height)
    sides = [*(_FAST_SIDES if settings.fast else _SIDES)]
    sides = [_FAST_SIDES[0], *sides] if settings.budget_ms else sides

    def scaled(length: float, side: int) -> int:
        return int(np.clip(round(length * side / own / _STEP), 2, MAX_SIDE // _STEP)) * _STEP

    specs = (
        replace(problem.spec, width=scaled(width, side), height=scaled(height, side))
        for side in [side for side in sides if side <= _MOST_ENLARGED * own] or sides[:1]
    )
    return list(dict.fromkeys(specs))
