"""Where the loop's batches come from: shrunk pixels, cached activations, or the user's own transform."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from visionkit.base.team import Team
from visionkit.classifier.inputs import transformed
from visionkit.data.cache import Work, cached_rows
from visionkit.data.reading import Pictures
from visionkit.data.rows import Rows, free_space
from visionkit.models.tracing import arrays_of
from visionkit.transforms import Preset
from visionkit.transforms.batches import mirrored, mirroring_draws, scale, vary

Indices = NDArray[np.intp]
Feed = Callable[[Indices, Tensor | None], Tensor]
"""From pictures' indices, and their random draws when training, to a float batch on the device."""

# Small batches stay in the processor's cache, and run three times as fast as large ones.
_FROZEN_BATCH = 8


@dataclass(frozen=True)
class PixelFeed:
    pictures: Pictures
    preset: Preset
    device: str
    layout: torch.memory_format

    def __call__(self, indices: Indices, draws: Tensor | None) -> Tensor:
        pixels = torch.from_numpy(self.pictures.pixels(indices)).to(self.device)
        batch = vary(self.preset, pixels, torch.from_numpy(self.pictures.sizes[indices]), draws)
        return scale(self.preset, batch).contiguous(memory_format=self.layout)


@dataclass(frozen=True)
class OwnTransformFeed:
    """One picture at a time, on one thread, since the user's code may draw from global random state."""

    pictures: Pictures
    shape: tuple[int, int, int]
    device: str

    def __call__(self, indices: Indices, draws: Tensor | None) -> Tensor:
        dataset = self.pictures.dataset
        arrays = [transformed(dataset.read(index), dataset.transform, self.shape) for index in indices.tolist()]
        return torch.from_numpy(np.stack(arrays)).to(self.device)


@dataclass(frozen=True)
class ActivationFeed:
    """What the frozen layers made of each picture, and perhaps of its mirror image."""

    plain: Rows
    mirror: Rows | None
    device: str

    def __call__(self, indices: Indices, draws: Tensor | None) -> Tensor:
        values = self.plain.take("values", indices)
        if self.mirror and draws is not None:
            flipped = mirrored(draws).numpy()
            values[flipped] = self.mirror.take("values", indices[flipped])
        batch = torch.from_numpy(values).to(self.device).float()
        return batch.permute(0, 3, 1, 2) if batch.ndim == 4 else batch


def always_mirrored(feed: Feed) -> Feed:
    """For a feed whose only variation is a mirror."""
    return lambda indices, _: feed(indices, mirroring_draws(len(indices)))


class FrozenFront:
    """The frozen layers, run once for each picture, through the cache."""

    def __init__(self, front: nn.Module, example: PixelFeed, team: Team) -> None:
        self._front, self._team = front.eval(), team
        self._dtype = np.dtype([("values", np.float16, self._run(example, [0]).shape[1:])])
        self._identity = [str(front.graph), *(zlib.crc32(array.tobytes()) for array in arrays_of(front).values())]

    def fits_the_disk(self, pictures: int) -> bool:
        # Plain and mirrored, each in the cache and in this run's rows.
        return all(self._team.gather(4 * pictures * self._dtype.itemsize < free_space()))

    def feed(self, pixels: PixelFeed) -> ActivationFeed:
        mirror = self._rows(pixels, mirror=True) if pixels.preset.mirror else None
        return ActivationFeed(self._rows(pixels, mirror=False), mirror, pixels.device)

    def _rows(self, feed: PixelFeed, *, mirror: bool) -> Rows:
        def compute(positions: list[int]) -> tuple[NDArray[Any], dict[int, str]]:
            rows = np.empty(len(positions), self._dtype)
            rows["values"] = self._run(always_mirrored(feed) if mirror else feed, positions)
            return rows, {}

        pixels = feed.pictures.identity
        identity = pixels and [pixels, feed.preset.plain().to_dict(), self._identity, mirror]
        work = Work(
            title="Frozen layers", dtype=self._dtype, identity=identity, compute=compute, batch=_FROZEN_BATCH, threads=1
        )
        return cached_rows(work, feed.pictures.digests, self._team)[0]

    @torch.no_grad()
    def _run(self, feed: Feed, positions: list[int]) -> NDArray[np.float16]:
        values = self._front(feed(np.array(positions), None)).clamp(-6e4, 6e4).half().cpu()
        return np.asarray(values.permute(0, 2, 3, 1) if values.ndim == 4 else values)
