"""Each picture as a point, near those that show the same thing."""

from dataclasses import dataclass

import numpy as np

from edgecls.arrays import Floats, Indices
from edgecls_train.labelling.features import LAYERS, Features

GROUP = 24  # the most pictures that are shown at once

_WIDTH = 256
_MOST_FOR_AXES = 3000
_BLENDED = 4  # each point is moved towards the mean of this many nearest, itself included
_CANDIDATES = 48
_BLOCK = 256
_SAME = 0.995


@dataclass(frozen=True)
class Embedding:
    """All positions are rows of these arrays."""

    numbers: Indices  # of the pictures
    points: Floats  # of length 1
    neighbours: Indices  # the nearest first, which is the picture itself
    similarities: Floats  # the cosine to each of those
    twins: Indices  # pairs that are the same picture, or a resaved copy


def embed(numbers: Indices, features: Features) -> Embedding:
    raw = _unit(_projected(features))
    count, near, close = len(raw), [], []
    for start in range(0, count, _BLOCK):
        cosines = raw[start : start + _BLOCK] @ raw.T
        np.fill_diagonal(cosines[:, start:], 2)
        best = np.argpartition(cosines, -min(_CANDIDATES, count), axis=1)[:, -_CANDIDATES:]
        best, cosines = _ranked(best, np.take_along_axis(cosines, best, axis=1))
        near.append(best)
        close.append(cosines > _SAME)
    candidates, is_same = np.concatenate(near), np.concatenate(close)
    twins = np.c_[np.nonzero(is_same)[0], candidates[is_same]]

    points = _unit(raw + raw[candidates[:, :_BLENDED]].mean(axis=1))
    cosines = np.stack([np.einsum("ij,ij->i", points, points[n]) for n in candidates.T], axis=1)
    cosines[:, 0] = 2
    neighbours, cosines = _ranked(candidates, cosines)
    nearest = neighbours[:, :GROUP], np.minimum(cosines[:, :GROUP], 1)
    return Embedding(numbers, points, *nearest, twins[twins[:, 0] < twins[:, 1]])


def _projected(features: Features) -> Floats:
    """Onto the main axes of a sample. Half-standardised features do best."""
    sample = features[:: 1 + len(features) // _MOST_FOR_AXES].astype(np.float32)
    mean, deviation = sample.mean(axis=0), sample.std(axis=0)
    ends = np.cumsum([width for width, _ in LAYERS.values()])[:-1]
    scale = np.concatenate([np.sqrt(d + 0.1 * d.mean() + 1e-9) for d in np.split(deviation, ends)])

    def scaled(rows: Features | Floats) -> Floats:
        parts = zip(np.split((rows - mean) / scale, ends, axis=1), LAYERS.values(), strict=True)
        return np.hstack([weight * _unit(part) for part, (_, weight) in parts])

    # Two rounds of a randomised SVD, which takes a tenth of the time of a whole one.
    sample, random = scaled(sample), np.random.default_rng(0)
    basis = random.standard_normal((len(sample), min(_WIDTH + 32, len(sample))), np.float32)
    basis = np.linalg.qr(sample.T @ np.linalg.qr(sample @ (sample.T @ basis))[0])[0]
    reduced = sample @ basis
    axes = basis @ np.linalg.eigh(reduced.T @ reduced)[1][:, -_WIDTH:]
    blocks = range(0, len(features), _MOST_FOR_AXES)
    return np.concatenate([scaled(features[at : at + _MOST_FOR_AXES]) @ axes for at in blocks])


def _ranked(positions: Indices, cosines: Floats) -> tuple[Indices, Floats]:
    order = np.argsort(-cosines, axis=1, kind="stable")
    return np.take_along_axis(positions, order, 1), np.take_along_axis(cosines, order, 1)


def _unit(rows: Floats) -> Floats:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-9))
