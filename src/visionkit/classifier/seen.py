"""Which pictures a model and its ancestors have met, kept in a form in which no picture can be seen.

A digest recognises the same file, and a hash the same picture after resizing or saving again. Each bit of a hash is
the parity of a finely quantised random projection of the picture's coarse waves. Copies share most bits. Pictures
that are further apart than a step share half, by chance, so a hash says no more than whether a picture is a copy.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.vectors import at_most
from visionkit.data.dataset import ImageDataset
from visionkit.data.reading import DecodedImages, content_digests, read_pictures
from visionkit.runtime.onnx_model import Weights

Hashes = NDArray[np.uint8]
"""A row for each picture: its hash, then its size in pixels, up to 255."""

_USES = {"fitted": "trained on", "held_out": "used to choose and calibrate the model"}

# These are part of the stored format.
_BYTES, _STEP = 32, 0.3
_WAVES, _COLOUR_WAVES = 6, 4
_LEAST_CONTRAST = 10
_TO_YUV = np.array([[0.299, 0.587, 0.114], [-0.08, -0.17, 0.25], [0.25, -0.21, -0.04]], np.float32).T

# How far saving and resizing move the waves: a floor, and more where few pixels average the errors out.
_LEAST_NOISE, _USUAL_NOISE, _NOISE_BY_AREA = 0.01, 0.035, 16
_MOST_UNRESIZED = 0.05
_CANDIDATES = np.arange(-3, 3)
_BITS_SET = np.array([value.bit_count() for value in range(256)], np.uint8)
_BATCH = 4096


def record_seen(fitted: DecodedImages, held: DecodedImages, earlier: Weights | None = None) -> Weights:
    """These pictures, joined to the record of the model that was trained on from."""
    seen = {}
    for role, pictures in (("fitted", fitted), ("held_out", held)):
        for name, values in ((role, _marks(pictures.digests)), (f"{role}_hashes", _hashes(pictures))):
            seen[name] = np.unique(np.concatenate([(earlier or {}).get(name, values[:0]), values]), axis=0)
    seen["held_out"] = np.setdiff1d(seen["held_out"], seen["fitted"])
    fitted_hashes = set(map(bytes, seen["fitted_hashes"]))
    seen["held_out_hashes"] = seen["held_out_hashes"][
        np.array([bytes(each) not in fitted_hashes for each in seen["held_out_hashes"]], bool)
    ]
    return seen


def recognised(seen: Weights, pictures: DecodedImages) -> dict[str, NDArray[np.bool_]]:
    """Which pictures, or their copies, were "fitted", and which of the others were "held_out"."""
    marks, hashes = _marks(pictures.digests), _hashes(pictures)
    fitted, held_out = (
        np.isin(marks, seen.get(role, marks[:0])) | _have_copies(hashes, seen.get(f"{role}_hashes", hashes[:0]))
        for role in _USES
    )
    return {"fitted": fitted, "held_out": held_out & ~fitted}


def seen_caveat(seen: Weights, dataset: ImageDataset[Any]) -> str:
    """Say so if the model or an ancestor has met these pictures."""
    marks = _marks(content_digests(dataset))
    found = {role: np.isin(marks, seen.get(role, marks[:0])) for role in _USES}
    if "fitted_hashes" in seen and not found["fitted"].all():
        pictures = read_pictures(dataset)
        for role, copies in recognised(seen, pictures).items():
            found[role] |= np.isin(marks, _marks(pictures.digests)[copies])
    found["held_out"] &= ~found["fitted"]
    notes = [f"{count:,} of these pictures were {use}" for role, use in _USES.items() if (count := found[role].sum())]
    return f"{', and '.join(notes)}, so the score flatters it." if notes else ""


def _marks(digests: list[str]) -> NDArray[np.int64]:
    """Short forms of content digests: enough to recognise a file, and nothing to rebuild it from."""
    return np.array([int(digest[:15], 16) for digest in digests], np.int64)


def _hashes(pictures: DecodedImages) -> Hashes:
    rows = np.zeros((len(pictures), _BYTES + 1), np.uint8)
    if len(pictures):
        fingerprints = pictures.fingerprints
        for start in range(0, len(rows), _BATCH):
            waves = _coarse_waves(fingerprints[start : start + _BATCH])
            directions, offsets = _projections(waves.shape[1])
            rows[start : start + _BATCH, :-1] = np.packbits((waves @ directions / _STEP + offsets) % 2 >= 1, axis=1)
        rows[:, -1] = np.sqrt(pictures.sizes.prod(axis=1, dtype=float)).round().clip(1, 255)
    return rows


def _coarse_waves(fingerprints: NDArray[np.uint8]) -> NDArray[Any]:
    """The cosine transform's first waves as shares of the contrast, and the mean colour."""
    count, cells = fingerprints.shape[:2]
    basis = np.cos(np.outer(np.arange(_WAVES), np.arange(cells) + 0.5) * np.pi / cells)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    waves = basis @ np.moveaxis(fingerprints @ _TO_YUV, 3, 1) @ basis.T / cells
    grey = waves[:, 0].reshape(count, -1)[:, 1:]
    colour = waves[:, 1:, :_COLOUR_WAVES, :_COLOUR_WAVES].reshape(count, 2, -1)[:, :, 1:].reshape(count, -1)
    changes = np.hstack([grey, colour])
    contrast = np.linalg.norm(changes, axis=1, keepdims=True) + _LEAST_CONTRAST
    return np.hstack([changes / contrast, fingerprints.mean(axis=(1, 2)) / 255])


@cache
def _projections(length: int) -> tuple[NDArray[Any], NDArray[Any]]:
    rng = np.random.RandomState(0)  # Unlike a Generator's, its numbers never change with NumPy's version.
    return rng.standard_normal((length, 8 * _BYTES)), rng.uniform(0, 2, 8 * _BYTES)


def _have_copies(hashes: Hashes, known: Hashes) -> NDArray[np.bool_]:
    found = np.zeros(len(hashes), bool)
    if len(known) and len(hashes):
        floor, sizes = np.clip(_spacing(known) / 5, _LEAST_NOISE, _USUAL_NOISE), hashes[:, -1:]
        for distances, their_sizes in _neighbours(hashes, known):
            noise = floor + _NOISE_BY_AREA / np.minimum(sizes, their_sizes).clip(12).astype(float) ** 2
            found |= (distances <= np.where(sizes == their_sizes, noise.clip(0, _MOST_UNRESIZED), noise)).any(axis=1)
    return found


def _spacing(known: Hashes) -> float:
    """The usual distance to the nearest other picture. It is small for a fixed camera, so a match must be closer."""
    sample = known[at_most(_BATCH, len(known))]
    distances = np.hstack([each for each, _ in _neighbours(sample, known)])
    return float(np.median(np.where(distances > _LEAST_NOISE, distances, 1).min(axis=1)))


def _neighbours(hashes: Hashes, known: Hashes) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Distances to a few known pictures, and their sizes. Sorted from some byte on, copies lie side by side."""
    for first in range(_BYTES):
        columns = (first + np.arange(4)) % _BYTES
        keys, known_keys = (each[:, columns] @ 256 ** np.arange(3, -1, -1) for each in (hashes, known))
        order = np.argsort(known_keys)
        near = known[order.take(np.searchsorted(known_keys[order], keys)[:, None] + _CANDIDATES, mode="clip")]
        differing = _BITS_SET[hashes[:, None, :-1] ^ near[..., :-1]].sum(axis=-1) / (8 * _BYTES)
        # A projection's mean change is √(2/π) of the distance.
        yield differing * _STEP * np.sqrt(np.pi / 2), near[..., -1]
