"""Each point's nearest few, in nearly linear time, from a small forest of random halvings."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from visionkit.data.splits import Indices

Floats = NDArray[np.float32]

_TREES = 4


def near_pairs(points: Floats, count: int, leaf_size: int = 512) -> Indices:
    """`M×2`: each point with its `count` nearest. A pair that one tree parts, another keeps."""
    total = len(points)
    rng = np.random.default_rng(0)
    codes, distances = [], []
    for _ in range(_TREES if total > leaf_size else 1):
        for leaf in _leaves(points, np.arange(total), leaf_size, rng):
            centred = points[leaf] - points[leaf].mean(axis=0)
            lengths = (centred**2).sum(axis=1)
            squared = lengths[:, None] + lengths - 2 * centred @ centred.T
            np.fill_diagonal(squared, np.inf)
            wanted = min(count, len(leaf) - 1)
            nearest = np.argpartition(squared, wanted, axis=1)[:, :wanted]
            codes.append((leaf[:, None] * total + leaf[nearest]).ravel())
            distances.append(np.take_along_axis(squared, nearest, axis=1).ravel())
    distinct, first = np.unique(np.concatenate(codes), return_index=True)
    pairs = np.stack(np.divmod(distinct, total), axis=1)
    return pairs[ranks(pairs[:, 0], np.concatenate(distances)[first]) < count]


def ranks(owners: Indices, costs: Floats | Indices) -> Indices:
    """Each item's place, from 0, among those of its owner, cheapest first."""
    order = np.lexsort((costs, owners))
    places = np.empty(len(owners), np.int64)
    places[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    return places


def _leaves(points: Floats, members: Indices, size: int, rng: np.random.Generator) -> Iterator[Indices]:
    """Halve the members along the line between two of them, until few are left."""
    if len(members) <= size:
        yield members
        return
    one, other = points[rng.choice(members, 2, replace=False)]
    order = np.argpartition(points[members] @ (one - other), len(members) // 2)
    for half in np.split(members[order], [len(members) // 2]):
        yield from _leaves(points, half, size, rng)
