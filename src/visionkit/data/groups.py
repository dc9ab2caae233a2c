"""Weigh the evidence that pictures belong together, so that they are held out together."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.samples import Sample
from visionkit.data.duplicates import copy_groups
from visionkit.data.name_marks import originals
from visionkit.data.scenes import scene_groups
from visionkit.data.splits import Indices, connected, join_groups

_BURST_SECONDS = 3
_FEW_COPIES = 4
_LONG_BURST = 10
_MOST_OF_A_CLASS = 2 / 3


@dataclass(frozen=True)
class Grouping:
    """Group ids for some pictures. Each id is the lowest index in its group."""

    samples: Sequence[Sample]
    digests: Sequence[str]
    take: Callable[[str], NDArray[Any]]
    """Gives one of screening's fields, for all the pictures."""

    @cached_property
    def copies(self) -> Indices:
        identical = join_groups(np.arange(len(self.samples)), self.digests)
        sizes = self.take("size")
        alike = copy_groups(self.take("fingerprint"), sizes)
        # A fixed camera's frames have one size. Copies of many sizes are copies, however many.
        frames = Counter(zip(alike.tolist(), map(tuple, sizes.tolist()), strict=True))
        doubted = np.isin(alike, [group for (group, _), count in frames.items() if count > _FEW_COPIES])
        return np.where(doubted, _widened(identical, alike.tolist(), self.samples), alike)

    @cached_property
    def groups(self) -> Indices:
        """Copies, the user's groups, and what names, capture times and pixels show to be one scene."""
        order = np.argsort(np.array(self.digests), kind="stable")  # So that the listing order changes nothing.
        scenes = scene_groups(*(self.take(field)[order] for field in ("thumbnail", "fingerprint", "size")))
        groups = self.copies
        for evidence in (
            originals(self.samples),
            scenes[np.argsort(order)].tolist(),
            _bursts(self.take("taken")).tolist(),
        ):
            groups = _widened(groups, evidence, self.samples)
        return join_groups(groups, [sample.group for sample in self.samples])


def _bursts(times: NDArray[np.float64]) -> Indices:
    """A group id for each picture, shared by those taken in quick succession. An unknown time is NaN."""
    order = np.argsort(times)
    soon = np.flatnonzero(np.diff(times[order]) <= _BURST_SECONDS)
    return connected(len(times), np.stack([order[soon], order[soon + 1]], axis=1))


def _widened(groups: Indices, evidence: Sequence[Hashable | None], samples: Sequence[Sample]) -> Indices:
    """`groups` joined where `evidence` has one id, unless that gives a setting rather than a scene.

    A fixed camera or a plain ground makes a whole class alike, or many pictures of several classes. New pictures
    will look so too, and so it is no leak.
    """
    joined = join_groups(groups, evidence)
    labels = [sample.labels or ("",) for sample in samples]
    sizes = np.bincount(joined, minlength=len(joined))
    totals = Counter(label for each in labels for label in each)
    members: defaultdict[int, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for at in np.flatnonzero(sizes[joined] > 1).tolist():
        members[int(joined[at])][labels[at]] += 1
    filling, mixed = np.zeros((2, len(joined)), bool)
    for group, counts in members.items():
        held = Counter(label for each in counts.elements() for label in each)
        filling[group] = any(count > max(1, _MOST_OF_A_CLASS * totals[label]) for label, count in held.items())
        mixed[group] = counts.total() - max(counts.values()) > max(1, counts.total() // 10)
    # One short burst may be all there is of a rare class. It stays whole, and the class goes untested.
    usual = sizes[filling].sum() * 2 > len(joined)
    setting = (filling & usual) | ((filling | mixed) & (sizes > _LONG_BURST))
    return np.where(setting[joined], groups, joined)
