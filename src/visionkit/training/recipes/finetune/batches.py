"""Where the loop's batches come from: shrunk pixels, cached activations, or the user's own transform."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from visionkit.base.process_group import ProcessGroup
from visionkit.base.threads import chunks, map_in_threads
from visionkit.classifier.inputs import transformed
from visionkit.data.cache import CachedStep, cached_rows
from visionkit.data.reading import DecodedImages
from visionkit.data.rows import Rows, free_space
from visionkit.models.tracing import Traced, arrays_of
from visionkit.runtime.onnx_runtime import OnnxRuntime
from visionkit.transforms import Preset
from visionkit.transforms.batches import augment, mirrored, mirroring_draws, scale

Indices = NDArray[np.intp]
BatchSource = Callable[[Indices, Tensor | None], Tensor]
"""From pictures' indices, and their random draws when training, to a float batch on the device."""

_CACHED_BATCH = 32
# So few pictures stay in the processor's cache.
_PICTURES_A_THREAD = 2


@dataclass(frozen=True)
class PixelBatches:
    pictures: DecodedImages
    preset: Preset
    device: str
    layout: torch.memory_format

    def __call__(self, indices: Indices, draws: Tensor | None) -> Tensor:
        pixels = torch.from_numpy(self.pictures.pixels(indices)).to(self.device)
        batch = augment(self.preset, pixels, torch.from_numpy(self.pictures.sizes[indices]), draws)
        return scale(self.preset, batch).contiguous(memory_format=self.layout)


@dataclass(frozen=True)
class OwnTransformBatches:
    """One picture at a time, on one thread, since the user's code may draw from global random state."""

    pictures: DecodedImages
    shape: tuple[int, int, int]
    device: str

    def __call__(self, indices: Indices, draws: Tensor | None) -> Tensor:
        dataset = self.pictures.dataset
        arrays = [transformed(dataset.read(index), dataset.transform, self.shape) for index in indices.tolist()]
        return torch.from_numpy(np.stack(arrays)).to(self.device)


@dataclass(frozen=True)
class ActivationBatches:
    """What the frozen layers made of each picture, and perhaps of its mirror image."""

    plain: Rows
    mirror: Rows | None

    def __call__(self, indices: Indices, draws: Tensor | None) -> Tensor:
        values = self.plain.take("values", indices)
        if self.mirror and draws is not None:
            flipped = mirrored(draws).numpy()
            values[flipped] = self.mirror.take("values", indices[flipped])
        return _as_input(values)


def always_mirrored(batches: BatchSource) -> BatchSource:
    """For batches whose only augmentation is a mirror."""
    return lambda indices, _: batches(indices, mirroring_draws(len(indices)))


class FrozenFront:
    """The frozen layers, in ONNX Runtime. Where possible they run once for each picture, through the cache."""

    def __init__(self, front: nn.Module, example: PixelBatches, processes: ProcessGroup) -> None:
        weights = arrays_of(front)
        network, _ = Traced(front, example.preset.input_shape, None).with_weights(weights)
        self._runtime, self._processes = OnnxRuntime(network), processes
        self._dtype = np.dtype([("values", np.float16, self._run(example, np.array([0])).shape[1:])])
        self._identity = [str(front.graph), *(zlib.crc32(array.tobytes()) for array in weights.values())]

    def batches(self, pixels: PixelBatches) -> BatchSource:
        if replace(pixels.preset, mirror=None).augments or not self._fits_the_disk(len(pixels.pictures)):
            return lambda indices, draws: _as_input(self._run(pixels, indices, draws))
        mirror = self._rows(pixels, mirror=True) if pixels.preset.mirror else None
        return ActivationBatches(self._rows(pixels, mirror=False), mirror)

    def _fits_the_disk(self, pictures: int) -> bool:
        # Plain and mirrored, each in the cache and in this run's rows.
        return all(self._processes.gather(4 * pictures * self._dtype.itemsize < free_space()))

    def _rows(self, batches: PixelBatches, *, mirror: bool) -> Rows:
        def compute(positions: list[int]) -> tuple[NDArray[Any], dict[int, str]]:
            rows = np.empty(len(positions), self._dtype)
            rows["values"] = self._run(always_mirrored(batches) if mirror else batches, np.array(positions))
            return rows, {}

        pixels = batches.pictures.identity
        identity = pixels and [pixels, batches.preset.plain().to_dict(), self._identity, mirror]
        work = CachedStep(
            title="Frozen layers", dtype=self._dtype, identity=identity, compute=compute, batch=_CACHED_BATCH, threads=1
        )
        return cached_rows(work, batches.pictures.digests, self._processes)[0]

    def _run(self, batches: BatchSource, indices: Indices, draws: Tensor | None = None) -> NDArray[np.float16]:
        def run(part: list[int]) -> NDArray[np.float16]:
            batch = np.ascontiguousarray(batches(indices[part], None if draws is None else draws[part]))
            values = torch.from_numpy(self._runtime(batch)["logits"]).clamp(-6e4, 6e4).half()
            return np.asarray(values.permute(0, 2, 3, 1) if values.ndim == 4 else values)

        return np.concatenate(list(map_in_threads(run, chunks(range(len(indices)), _PICTURES_A_THREAD))))


def _as_input(activations: NDArray[np.float16]) -> Tensor:
    batch = torch.from_numpy(activations).float()
    return batch.permute(0, 3, 1, 2) if batch.ndim == 4 else batch
