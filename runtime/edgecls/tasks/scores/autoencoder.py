"""How well an autoencoder rebuilds pictures, and tells anomalies from normal ones."""

import math
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from edgecls.preprocessing.decode import Source
from edgecls.preprocessing.resize import preprocess
from edgecls.tasks.anomalies import ANOMALY
from edgecls.tasks.autoencoder import Autoencoder, rebuilding_error, with_noise
from edgecls.tasks.scores.roc import area_under_roc
from edgecls.tasks.task import Exam


@dataclass(frozen=True)
class AutoencoderScores:
    """Errors have pixels from 0 to 1. A figure is None where the data cannot give it."""

    count: int
    mse: float
    noisy_mse: float | None = None  # of the pictures as they went in, if noise was added
    auroc: float | None = None
    false_alarms: float | None = None  # the share of normal pictures that were called anomalies
    detected: float | None = None  # the share of anomalies that were

    @property
    def psnr(self) -> float:
        return _psnr(self.mse)

    @property
    def gain_db(self) -> float | None:
        return None if self.noisy_mse is None else self.psnr - _psnr(self.noisy_mse)

    def to_json(self) -> dict[str, Any]:
        figures = asdict(self) | {"psnr": self.psnr, "gain_db": self.gain_db}
        return {name: value for name, value in figures.items() if value is not None}

    def table(self) -> list[list[str]]:
        return []

    def lines(self) -> list[str]:
        lines = [f"mse {self.mse:.5f} (psnr {self.psnr:.1f} dB) on {self.count:,} images"]
        if self.gain_db is not None:
            lines.append(f"gain {self.gain_db:.1f} dB over the noisy images")
        if self.auroc is not None:
            lines.append(f"auroc {self.auroc:.4f}")
        if self.detected is not None:
            lines.append(
                f"the threshold finds {self.detected:.1%} of the anomalies, with false alarms on "
                f"{self.false_alarms:.1%} of the normal images"
            )
        return lines


def evaluate(task: Autoencoder, exam: Exam) -> AutoencoderScores:
    normal = exam.dataset.normal_class(exam.normal, task.normal)

    def errors(source: Source) -> tuple[float, float, float, bool]:
        clean = preprocess(source, exam.spec)
        seen, before = clean, 0.0
        if exam.noise:
            # Seeded by the picture, so that the order of the threads does not matter.
            random = np.random.default_rng(zlib.crc32(clean.tobytes()))
            seen = with_noise(clean, exam.noise, random)
            before, _ = rebuilding_error(seen / np.float32(255), clean)
        result = task.answer(exam.model.infer(seen), clean)
        return result.mse, result.score, before, result.label == ANOMALY

    split = exam.dataset.to_evaluate()
    rows, positions = exam.for_each(errors, split)
    mse, score, noisy_mse, alarms = np.array(rows).T
    scores = AutoencoderScores(len(rows), float(mse.mean()), float(noisy_mse.mean()) or None)
    if normal is None or split.targets is None:
        return scores
    is_normal = split.targets[positions] == exam.dataset.labels.index(normal)
    if is_normal.all() or not is_normal.any():
        return scores
    scores = replace(scores, auroc=area_under_roc(score[is_normal], score[~is_normal]))
    if task.threshold is None:
        return scores
    false_alarms, detected = (float(alarms[kind].mean()) for kind in (is_normal, ~is_normal))
    return replace(scores, false_alarms=false_alarms, detected=detected)


def _psnr(mse: float) -> float:
    return -10 * math.log10(max(mse, 1e-10))
