"""Read a dataset's pictures once: leave out those that can't be used, and keep the rest shrunk."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.process_group import SINGLE_PROCESS, ProcessGroup
from visionkit.base.vectors import at_most
from visionkit.data.dataset import ImageDataset
from visionkit.data.decode import picture_size
from visionkit.data.duplicates import copy_groups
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

    def __len__(self) -> int:
        return len(self.digests)

    def pixels(self, indices: Indices) -> NDArray[np.uint8]:
        """The shrunk pictures, `N×H×W×C`."""
        return self._rows.take("pixels", self._positions[indices])

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        """Each picture's own width and height."""
        return self._rows.take("size", self._positions)

    @property
    def fingerprints(self) -> NDArray[np.uint8]:
        return self._rows.take("fingerprint", self._positions)

    @cached_property
    def copies(self) -> NDArray[Any]:
        """A number for each picture, shared by its copies."""
        return copy_groups(self.fingerprints, self.sizes)

    @cached_property
    def groups(self) -> NDArray[Any]:
        """A number for each picture, shared by all that must stay in one split."""
        return join_groups(self.copies, [sample.group for sample in self.dataset.samples])

    def subset(self, indices: Indices) -> DecodedImages:
        listed = [int(index) for index in indices]
        return replace(
            self,
            dataset=self.dataset.subset(listed),
            digests=[self.digests[index] for index in listed],
            _positions=self._positions[listed],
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
