"""Find exact, resized and re-encoded copies, without comparing every pair.

A coarse sketch of each picture proposes a few near neighbours, and their thumbnails then decide.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.data.splits import Indices, connected

FINGERPRINT_SHAPE = (16, 16, 3)
FINGERPRINT_SIDE = 64
"""A picture may be reduced to this many pixels a side before its fingerprint is taken."""

Floats = NDArray[np.float32]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BATCH = 1024
_LEAF = 512
_TREES = 4
_NEIGHBOURS = 8

# What resizing and JPEG do to a thumbnail, in grey levels: a floor, plus a share of the picture's contrast.
_NOISE_FLOOR = 0.6
_NOISE_SHARE = 0.06
_WORST_CELL = 5  # times the allowed noise
_COLOUR_SHIFT = 8


def fingerprint(image: Image.Image) -> NDArray[np.uint8]:
    """A smooth thumbnail of an RGB picture, which resizing and re-encoding hardly change."""
    return np.asarray(image.resize(FINGERPRINT_SHAPE[:2], Image.Resampling.BILINEAR, reducing_gap=4))


def copy_groups(fingerprints: NDArray[np.uint8], sizes: NDArray[np.integer]) -> Indices:
    """A group id for each picture: the lowest index among its copies.

    Args:
        fingerprints: `N` fingerprints, stacked.
        sizes: `N×2`, each picture's full width and height.
    """
    if not len(fingerprints):
        return np.zeros(0, np.int64)
    # Sorted by content, so that the listing order can't change what is found.
    rows = np.ascontiguousarray(fingerprints).reshape(len(fingerprints), -1)
    _, first, twin = np.unique(rows.view(f"V{rows.shape[1]}").ravel(), return_index=True, return_inverse=True)
    distinct = fingerprints[first]
    links = list(enumerate(first[twin].tolist()))
    sketches, noise = _sketches(distinct)
    pairs = _near_pairs(sketches, noise)
    for start in range(0, len(pairs), _BATCH):
        batch = pairs[start : start + _BATCH]
        one, other = batch.T
        same = _match(distinct[one], distinct[other], np.minimum(noise[one], noise[other]))
        links += first[batch[same]].tolist()
    return connected(len(fingerprints), links)


def _pooled(cells: Floats) -> Floats:
    """Half the side."""
    return (cells[:, ::2, ::2] + cells[:, 1::2, ::2] + cells[:, ::2, 1::2] + cells[:, 1::2, 1::2]) / 4


def _sketches(fingerprints: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    """Grey 8×8 sketches, scaled so that distance is the mean error; and each picture's allowed noise."""
    sketches, contrasts = [], []
    for start in range(0, len(fingerprints), _BATCH):
        grey = fingerprints[start : start + _BATCH].astype(np.float32) @ _LUMA
        sketches.append((_pooled(grey).reshape(len(grey), -1) - 128) / 8)
        contrasts.append(grey.std(axis=(1, 2)))
    return np.concatenate(sketches), _NOISE_FLOOR + _NOISE_SHARE * np.concatenate(contrasts)


def _near_pairs(sketches: Floats, reach: Floats) -> Indices:
    """`M×2`: each picture with its nearest few within reach. A pair that one tree parts, another keeps."""
    count = len(sketches)
    rng = np.random.default_rng(0)
    codes = []
    for _ in range(_TREES if count > _LEAF else 1):
        for leaf in _leaves(sketches, np.arange(count), rng):
            points = sketches[leaf] - sketches[leaf].mean(axis=0)
            lengths = (points**2).sum(axis=1)
            squared = lengths[:, None] + lengths - 2 * points @ points.T
            np.fill_diagonal(squared, np.inf)
            one, other = np.nonzero(squared <= reach[leaf, None] ** 2)
            order = np.lexsort((squared[one, other], one))
            rank = np.arange(len(one)) - np.searchsorted(one, one)
            nearest = order[rank < _NEIGHBOURS]
            one, other = leaf[one[nearest]], leaf[other[nearest]]
            codes.append(np.minimum(one, other) * count + np.maximum(one, other))
    return np.stack(np.divmod(np.unique(np.concatenate(codes)), count), axis=1)


def _leaves(sketches: Floats, members: Indices, rng: np.random.Generator) -> Iterator[Indices]:
    """Halve the members along the line between two of them, until few are left."""
    if len(members) <= _LEAF:
        yield members
        return
    one, other = sketches[rng.choice(members, 2, replace=False)]
    order = np.argpartition(sketches[members] @ (one - other), len(members) // 2)
    for half in np.split(members[order], [len(members) // 2]):
        yield from _leaves(sketches, half, rng)


def _match(one: NDArray[np.uint8], other: NDArray[np.uint8], noise: Floats) -> NDArray[np.bool_]:
    """Whether each pair differs only by noise: on average, in every single cell, and in colour."""
    difference = one.astype(np.float32) - other
    grey = difference @ _LUMA
    colour = _pooled(_pooled(difference - grey[..., None]))
    same: NDArray[np.bool_] = (
        (np.sqrt((grey**2).mean(axis=(1, 2))) <= noise)
        & (np.abs(grey).max(axis=(1, 2)) <= _WORST_CELL * noise)
        & (np.abs(colour).max(axis=(1, 2, 3)) <= _COLOUR_SHIFT)
    )
    return same
