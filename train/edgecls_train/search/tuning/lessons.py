"""What a network is to learn of each picture besides its label: a larger network's features.

No label goes into a lesson, so a fold cannot learn a held-out answer from it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from edgecls.arrays import Floats, Indices, Pixels
from edgecls.datasets import Split
from edgecls.errors import ModelError
from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.spec import InputSpec
from edgecls.system.terminal import Progress, say
from edgecls_train.backbones.teacher import TEACHER, build_teacher
from edgecls_train.backbones.weights import hub_weights
from edgecls_train.backend import keras
from edgecls_train.data.examples import Examples, decode_split
from edgecls_train.data.problem import Problem
from edgecls_train.fit.inference import joined_outputs, traced
from edgecls_train.run.checkpoints import Checkpoints
from edgecls_train.search.heads import standardized
from edgecls_train.search.pool import Pool
from edgecls_train.settings import Settings

_MOST_TAUGHT = 3000  # of the labelled pictures
_MOST_UNLABELLED = 2  # in a batch, for each labelled picture
_SIDE = 140
_WIDTH = 256
_BATCH, _SAVED_TOGETHER = 8, 512
_SAME_SCENE = 0.8  # as the cosine between two lessons

Teacher = Callable[[Pixels], Floats]


@dataclass(frozen=True)
class Lessons:
    rows: Floats  # for each picture of the pool, and then of `unlabelled`. Zeros are no lesson.
    unlabelled: list[Source]

    def examples(
        self, pool: Pool, training: Indices, validation: Indices, spec: InputSpec
    ) -> tuple[Examples, Floats]:
        """The `training`, unlabelled and `validation` pictures in that order, and their lessons."""
        others = np.arange(len(self.unlabelled))
        positions = np.concatenate([training, len(pool.sources) + others, validation])
        # Batches draw every target equally often, so these share a fitting number of spare ones.
        spare = math.ceil(pool.classes * min(len(others) / len(training), _MOST_UNLABELLED)) or 1
        targets = np.concatenate([pool.targets, pool.classes + others % spare])[positions]
        sources = [*pool.sources, *self.unlabelled]
        split = Split([sources[position] for position in positions], targets)
        return decode_split(split, spec, f"at {spec}"), self.rows[positions]


def make_lessons(
    problem: Problem,
    pool: Pool,
    stand_in: keras.Model,
    settings: Settings,
    checkpoints: Checkpoints,
) -> Lessons:
    """The pretrained `stand_in` teaches where the teacher is out of reach, or would not pay."""
    taught = pool.sample(np.arange(len(pool.sources)), _MOST_TAUGHT, settings.seed)
    sources = [*(pool.sources[position] for position in taught), *problem.unlabelled]
    teacher = None if problem.small or settings.weights else _teacher()
    spec = replace(problem.spec, height=_SIDE, width=_SIDE)
    if teacher:
        spec = replace(spec, channels=3)
    name = "the teacher" if teacher else "the backbone"
    features = _features(teacher or _deepest(stand_in), name, sources, spec, checkpoints)
    directions, sizes, _ = randomized_svd(
        standardized(features)[0], min(_WIDTH, *features.shape), random_state=0
    )
    components = directions * sizes
    labelled, others = np.split(components / (components.std() or 1), [len(taught)])
    rows = np.zeros((len(pool.sources), labelled.shape[1]), np.float32)
    rows[taught] = labelled
    # To learn a held-out picture's double would make the expected accuracy too high.
    known = normalize(labelled).T
    new = [at for at, row in enumerate(others) if (normalize([row]) @ known).max() < _SAME_SCENE]
    if len(others):
        say(f"Learning from {len(new):,} unlabelled images that are unlike every labelled one.")
    return Lessons(np.vstack([rows, others[new]]), [problem.unlabelled[at] for at in new])


def _teacher() -> Teacher | None:
    try:
        return build_teacher(hub_weights(TEACHER), _SIDE)
    except ModelError:
        say(
            f"The teacher, {TEACHER.repository}, cannot be downloaded, so fine-tuning may give a "
            "less accurate model."
        )
        return None


def _deepest(extractor: keras.Model) -> Teacher:
    return lambda pixels: traced(extractor)(pixels)[-1]


def _features(
    teacher: Teacher, name: str, sources: Sequence[Source], spec: InputSpec, kept: Checkpoints
) -> Floats:
    pictures, parts = decode_split(Split(sources, None), spec, f"for {name}"), list[Floats]()

    with Progress(f"Running {name}", len(pictures)) as report:
        for number, some in enumerate(pictures.batches(_SAVED_TOGETHER)):
            stage = kept.stage(f"{name}, part {number}")
            if not (found := stage.load()):
                stage.save(found := {"features": joined_outputs(teacher, some.batches(_BATCH))})
            parts.append(found["features"])
            report(sum(map(len, parts)))
    return np.concatenate(parts)
