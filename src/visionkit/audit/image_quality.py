"""The checks that need no network: copies, leaks, and tiny or blank pictures."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.audit.findings import Group
from visionkit.base.threads import map_in_threads
from visionkit.core.samples import Sample
from visionkit.data.reading import DecodedImages
from visionkit.errors import ImageError
from visionkit.pages.render import shrunk

# Tiny is relative: 20×32 is a whole picture of a digit, and a scrap among photos.
_TINY_SHARE, _NEVER_TINY, _ALWAYS_TINY = 1 / 3, 64, 8
_BLANK_RANGE = 12  # In levels of 255: a sensor's or JPEG's noise.
_CLOSER_LOOK = 128


def groups_by(numbers: NDArray[Any], pictures: DecodedImages) -> list[Group]:
    """The pictures that share a number, the largest of each group first."""
    members = defaultdict(list)
    for index, number in enumerate(numbers.tolist()):
        members[number].append(index)
    areas = pictures.sizes.prod(axis=1)
    return [
        tuple(pictures.dataset.samples[at] for at in sorted(indices, key=lambda at: -areas[at]))
        for indices in members.values()
        if len(indices) > 1
    ]


def has_two_labels(samples: Iterable[Sample]) -> bool:
    return len({sample.labels for sample in samples if sample.labelled}) > 1


def spans_splits(group: Group) -> bool:
    return len({sample.split for sample in group} - {None}) > 1


def tiny_pictures(pictures: DecodedImages) -> list[Sample]:
    if not len(pictures):
        return []
    sides = pictures.sizes.min(axis=1)
    least = np.clip(np.median(sides) * _TINY_SHARE, _ALWAYS_TINY, _NEVER_TINY)
    return [pictures.dataset.samples[at] for at in np.argsort(sides, stable=True) if sides[at] < least]


def blank_pictures(pictures: DecodedImages) -> list[Sample]:
    """Thin lines and fine patterns vanish in a fingerprint, so a flat one only earns a closer look."""

    def is_blank(index: int) -> bool:
        try:
            image = pictures.dataset.read(index, (_CLOSER_LOOK, _CLOSER_LOOK))
        except ImageError:  # The file has gone since it was read.
            return False
        return bool(_is_flat(np.asarray(shrunk(image, _CLOSER_LOOK))))

    flat = np.flatnonzero(_is_flat(pictures.fingerprints)).tolist()
    confirmed = zip(flat, map_in_threads(is_blank, flat), strict=True)
    return [pictures.dataset.samples[index] for index, blank in confirmed if blank]


def _is_flat(pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.asarray(np.ptp(pixels, axis=(-3, -2)).max(axis=-1) <= _BLANK_RANGE)
