"""Find exact, resized and re-encoded copies, without comparing every pair.

A coarse sketch of each picture proposes a few near neighbours, and their thumbnails then decide.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.data.neighbours import Floats, near_pairs
from visionkit.data.splits import Indices, connected

_CELLS = 16
FINGERPRINT_SHAPE = (_CELLS, _CELLS, 3)
FINGERPRINT_SIDE = 64
"""A picture may be reduced to this many pixels a side before its fingerprint is taken."""

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Rows are the cosine transform's waves, from the coarsest.
_WAVES = np.cos(np.outer(np.arange(_CELLS), np.arange(_CELLS) + 0.5) * np.pi / _CELLS).astype(np.float32)
_WAVES /= np.linalg.norm(_WAVES, axis=1, keepdims=True)
_SKETCH_WAVES = 5
_BATCH = 1024
_NEIGHBOURS = 8

# What resizing and JPEG do to a thumbnail, in grey levels: a floor, plus a share of the picture's contrast.
_NOISE_FLOOR = 0.6
_NOISE_SHARE = 0.06
_WORST_CELL = 5  # Times the allowed noise.
_COLOUR_SHIFT = 8
# A picture shrunk to few pixels has lost more, so only its coarse waves are compared, and less strictly.
_SHRUNK = 0.9
_PIXELS_PER_WAVE = 3
_SHRINKING_SHARE = 0.8  # Divided by the side.


@dataclass(frozen=True)
class _Sketches:
    points: Floats
    """The coarsest grey waves, scaled so that a distance is a mean error in grey levels."""
    contrasts: Floats
    sides: Floats

    def distances(self, one: Indices, other: Indices) -> Floats:
        return np.asarray(np.linalg.norm(self.points[one] - self.points[other], axis=1), np.float32)

    def is_shrunk(self, one: Indices, other: Indices) -> NDArray[np.bool_]:
        return self.sides[one] < _SHRUNK * self.sides[other]

    def noise(self, one: Indices, other: Indices) -> Floats:
        """How far `one` may be from `other` and still be its copy."""
        share = _NOISE_SHARE + self.is_shrunk(one, other) * (_SHRINKING_SHARE / self.sides[one])
        return np.asarray(_NOISE_FLOOR + share * self.contrasts[one], np.float32)


def fingerprint(image: Image.Image) -> NDArray[np.uint8]:
    """A smooth thumbnail of an RGB picture, which resizing and re-encoding hardly change."""
    extent = image.info.get("extent")
    return np.asarray(image.resize((_CELLS, _CELLS), Image.Resampling.BILINEAR, extent, reducing_gap=4))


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
    sides = np.zeros(len(first), np.float32)
    np.maximum.at(sides, twin, np.sqrt(np.prod(sizes, axis=1, dtype=np.float32)))
    sketches = _sketch(distinct, sides)
    links = list(enumerate(first[twin].tolist()))
    pairs = near_pairs(sketches.points, _NEIGHBOURS)
    pairs = pairs[sketches.distances(*pairs.T) <= sketches.noise(*pairs.T)]
    batches = np.split(pairs, range(_BATCH, len(pairs), _BATCH))
    same = np.concatenate([batch[_match(distinct, sketches, *batch.T)] for batch in batches])
    links += first[_one_original_each(same, sketches)].tolist()
    return connected(len(fingerprints), links)


def _one_original_each(pairs: Indices, sketches: _Sketches) -> Indices:
    """A shrunk picture may fit several larger ones. It joins only the nearest, or it would chain them."""
    is_shrunk = sketches.is_shrunk(*pairs.T)
    shrunk = pairs[is_shrunk]
    shrunk = shrunk[np.argsort(sketches.distances(*shrunk.T))]
    return np.concatenate([pairs[~is_shrunk], shrunk[np.unique(shrunk[:, 0], return_index=True)[1]]])


def _sketch(fingerprints: NDArray[np.uint8], sides: Floats) -> _Sketches:
    points, contrasts = [], []
    waves = _WAVES[:_SKETCH_WAVES]
    for start in range(0, len(fingerprints), _BATCH):
        grey = fingerprints[start : start + _BATCH].astype(np.float32) @ _LUMA
        points.append((waves @ grey @ waves.T).reshape(len(grey), -1) / _CELLS)
        contrasts.append(grey.std(axis=(1, 2)))
    return _Sketches(np.concatenate(points), np.concatenate(contrasts), sides)


def _match(fingerprints: NDArray[np.uint8], sketches: _Sketches, one: Indices, other: Indices) -> NDArray[np.bool_]:
    """Whether each pair differs only by noise: on average, in every single cell, and in colour."""
    difference = fingerprints[one].astype(np.float32) - fingerprints[other]
    grey = difference @ _LUMA
    colour = (difference - grey[..., None]).reshape(len(grey), 4, _CELLS // 4, 4, _CELLS // 4, 3).mean(axis=(2, 4))
    shrunk = sketches.is_shrunk(one, other)
    kept = np.arange(_CELLS) < np.where(shrunk, sketches.sides[one] / _PIXELS_PER_WAVE, _CELLS)[:, None]
    blur = _WAVES.T @ (kept[..., None] * _WAVES)
    grey = blur @ grey @ blur
    noise = sketches.noise(one, other)
    same: NDArray[np.bool_] = (
        (np.sqrt((grey**2).mean(axis=(1, 2))) <= noise)
        & (np.abs(grey).max(axis=(1, 2)) <= _WORST_CELL * noise)
        & (np.abs(colour).max(axis=(1, 2, 3)) <= _COLOUR_SHIFT + shrunk * 2 * noise)
    )
    return same
