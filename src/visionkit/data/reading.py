"""Read a dataset's pictures once: leave out those that can't be used, and keep the rest shrunk."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.process_group import SINGLE_PROCESS, ProcessGroup
from visionkit.base.vectors import at_most
from visionkit.data.dataset import ImageDataset
from visionkit.data.decode import picture_size
from visionkit.data.groups import Grouping
from visionkit.data.rows import Indices, Rows
from visionkit.data.screening import digest_all, screen
from visionkit.data.splits import join_groups
from visionkit.errors import ImageError
from visionkit.transforms import Preset

_MEASURED = 101


@dataclass(frozen=True)
class DecodedImages:
    """The usable pictures of a dataset, in its order."""

    dataset: ImageDataset[Any]
    digests: list[str]
    identity: object
    """What the pixels depend on besides the files; None if that includes the user's code."""
    _rows: Rows
    _positions: NDArray[np.intp]
    _whole: DecodedImages | None = None
    """What this is a subset of. Groups are found there, once, with all the evidence."""

    def __len__(self) -> int:
        return len(self.digests)

    def pixels(self, indices: Indices) -> NDArray[np.uint8]:
        """The shrunk pictures, `N×H×W×C`."""
        return self._rows.take("pixels", self._positions[indices])

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        """Each picture's own width and height."""
        return self._take("size")

    @property
    def fingerprints(self) -> NDArray[np.uint8]:
        return self._take("fingerprint")

    @cached_property
    def copies(self) -> NDArray[Any]:
        """A number for each picture, shared by its copies."""
        return self._own_part((self._whole or self)._grouping.copies)

    @cached_property
    def groups(self) -> NDArray[Any]:
        """A number for each picture, shared by all that must stay in one split: copies, bursts, crops and so on."""
        return self._own_part((self._whole or self)._grouping.groups)

    def overlap(self, other: DecodedImages) -> NDArray[np.bool_]:
        """Whether each picture has a copy or another shot of its scene in `other`, which was read apart."""
        both = (self, other)
        groups = Grouping(
            [replace(sample, group=None) for each in both for sample in each.dataset.samples],
            self.digests + other.digests,
            lambda field: np.concatenate([each._take(field) for each in both]),
        ).groups
        return np.isin(groups[: len(self)], groups[len(self) :])

    @cached_property
    def _grouping(self) -> Grouping:
        return Grouping(self.dataset.samples, self.digests, partial(self._rows.take, indices=self._positions))

    def _take(self, field: str) -> NDArray[Any]:
        return self._rows.take(field, self._positions)

    def _own_part(self, ids: NDArray[Any]) -> NDArray[Any]:
        if self._whole is None:
            return ids
        return join_groups(ids[np.searchsorted(self._whole._positions, self._positions)], [None] * len(self))

    def subset(self, indices: Indices) -> DecodedImages:
        listed = [int(index) for index in indices]
        return replace(
            self,
            dataset=self.dataset.subset(listed),
            digests=[self.digests[index] for index in listed],
            _positions=self._positions[listed],
            _whole=self._whole or self,
        )


def read_pictures(
    dataset: ImageDataset[Any], preset: Preset | None = None, processes: ProcessGroup = SINGLE_PROCESS
) -> DecodedImages:
    """Decode in threads, through the cache. With a `preset`, the pixels are kept at its size."""
    found = screen(dataset, preset, processes)
    usable = dataset.subset(found.usable, found.problems)
    return DecodedImages(usable, found.digests, found.identity, found.rows, np.array(found.usable, dtype=np.intp))


def usual_size(dataset: ImageDataset[Any]) -> tuple[int, int]:
    """The median height and width of some of the pictures, from their headers."""
    sizes = []
    for index in at_most(_MEASURED, len(dataset)).tolist():
        with suppress(ImageError):
            sizes.append(dataset.read(index).size if dataset.loader else picture_size(dataset.samples[index].source))
    width, height = np.sort(sizes or [(1, 1)], axis=0)[len(sizes) // 2].tolist()
    return height, width


def content_digests(dataset: ImageDataset[Any]) -> list[str]:
    return digest_all(dataset)[0]
