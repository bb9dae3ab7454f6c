"""Finding near-duplicates: photos whose edges lie in the same places."""

from functools import cache
from typing import NamedTuple

import numpy as np

from edgecls.arrays import Floats, Indices, Pixels
from edgecls.datasets.quality.glimpses import THUMBNAIL

# Resaved, resized, brightened and slightly cropped copies score above this, and unrelated photos
# of one subject below it.
NEAR = 0.8
_FAINTEST = 20.0  # a thumbnail whose edges are weaker than this is blank, and like nothing
_BLOCK = 256


class Link(NamedTuple):
    likeness: float
    first: int
    second: int


def find_links(thumbnails: Pixels, positions: Indices) -> list[Link]:
    """Enough pairs among `positions` to connect all near-duplicates, the closest pairs first.

    Comparing all pairs would take quadratic time. Instead, random cuts sort the photos into blocks
    of similar ones, several times over, and each is linked to its best match earlier in its block.
    """
    positions = np.intersect1d(positions, np.flatnonzero(thumbnails.any(axis=1)))
    if len(positions) < 2:
        return []
    edges = thumbnails[positions].reshape(len(positions), -1) @ _edge_basis()
    edges /= np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), _FAINTEST)
    random = np.random.default_rng(0)
    depth = (max(len(edges) - 1, 1) // _BLOCK).bit_length()
    earlier = np.tri(_BLOCK, k=-1, dtype=np.float32)
    found: dict[tuple[int, int], float] = {}
    for _ in range(8 if len(edges) > 5000 else 16):
        blocks = [np.arange(len(edges))]
        for along in random.standard_normal((depth, edges.shape[1]), np.float32) @ edges.T:
            ordered = (block[np.argsort(along[block])] for block in blocks)
            blocks = [half for block in ordered for half in np.array_split(block, 2)]
        for block in map(random.permutation, blocks):
            members = edges[block]
            likeness = members @ members.T
            likeness *= earlier[: len(block), : len(block)]
            best = likeness.argmax(axis=1)
            scores = likeness[np.arange(len(block)), best]
            near = scores > NEAR
            pairs = np.sort(positions[[block[near], block[best[near]]]], axis=0).tolist()
            found.update(zip(zip(*pairs, strict=True), scores[near].tolist(), strict=True))
    return sorted((Link(score, *pair) for pair, score in found.items()), reverse=True)


def joined(groups: Indices, links: list[Link], largest: int | None = None) -> Indices:
    """Merge `groups` along `links`, up to a `largest` size. Its first member names a group."""
    parents, sizes = groups.tolist(), np.bincount(groups, minlength=len(groups)).tolist()

    def root(position: int) -> int:
        while parents[position] != position:
            parents[position] = parents[parents[position]]
            position = parents[position]
        return position

    for link in links:
        first, second = sorted((root(link.first), root(link.second)))
        if first != second and (largest is None or sizes[first] + sizes[second] <= largest):
            parents[second] = first
            sizes[first] += sizes[second]
    return np.array([root(position) for position in range(len(parents))], np.intp)


@cache
def _edge_basis() -> Floats:
    """Dot products in this basis equal those of the differences between neighbouring pixels."""
    steps = np.diff(np.eye(THUMBNAIL), axis=0)
    weights, waves = np.linalg.eigh(steps.T @ steps)
    strengths = np.sqrt(np.abs(np.add.outer(weights, weights))).ravel()
    return (np.kron(waves, waves) * strengths).astype(np.float32)
