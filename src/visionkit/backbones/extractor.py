"""A backbone's features for a set of pictures."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.backbones.store import converted
from visionkit.base.process_group import SINGLE_PROCESS, ProcessGroup
from visionkit.core.backbone import Backbone
from visionkit.data.cache import CachedStep, cached_rows
from visionkit.data.reading import DecodedImages
from visionkit.data.rows import Indices, Rows
from visionkit.runtime.graph import UINT8, Graph
from visionkit.runtime.onnx_model import Runtime
from visionkit.runtime.onnx_runtime import OnnxRuntime
from visionkit.transforms import Preset

BATCH = 4


@dataclass(frozen=True)
class Column:
    """One output's values, which are indexed like an array but may lie on the disk."""

    rows: Rows
    name: str

    def __getitem__(self, indices: Indices) -> NDArray[Any]:
        return self.rows.take(self.name, indices)


class Extractor:
    """A backbone that takes pixels as the preset `stored` shrinks them, and resizes and scales them as its own says.

    Its outputs are named `VIEW/NUMBER`. A view is one kind of evidence, such as object, texture or layout.
    """

    def __init__(self, backbone: Backbone, stored: Preset, local: Path | None = None) -> None:
        self.backbone, self.stored = backbone, stored
        channels, height, width = stored.input_shape
        graph, wanted = Graph(), backbone.preset.input_shape
        x = graph.input("pixels", UINT8, ["N", height, width, channels])
        x = graph.scaled(graph.op("Tile", x, [1, 1, 1, wanted[0]]) if channels < wanted[0] else x, backbone.preset)
        if (height, width) != wanted[1:]:
            x = graph.resized(x, list(wanted[1:]), "cubic")
        for name, value in graph.include(converted(backbone, local), x).items():
            graph.output(name, value, ["N", name])
        self.model = graph.model()

    def __str__(self) -> str:
        _, height, width = self.backbone.preset.input_shape
        return f"{self.backbone.name.removeprefix('timm:')} at {height}{f'×{width}' * (width != height)} px"

    @cached_property
    def run(self) -> Runtime:
        return OnnxRuntime(self.model)

    def features(self, pictures: DecodedImages, processes: ProcessGroup = SINGLE_PROCESS) -> dict[str, Column]:
        """Each output, with a row for each picture. Only what the cache lacks is computed."""

        def compute(positions: list[int]) -> tuple[NDArray[Any], dict[int, str]]:
            rows = np.empty(len(positions), dtype)
            for name, values in self.run(pictures.pixels(positions)).items():
                rows[name] = values.clip(-6e4, 6e4)
            return rows, {}

        dtype, identity = self._dtype, pictures.identity and [pictures.identity, self._checksum]
        step = CachedStep(title=str(self), dtype=dtype, identity=identity, compute=compute, batch=BATCH)
        rows = cached_rows(step, pictures.digests, processes)[0]
        return {name: Column(rows, name) for name in dtype.names or ()}

    @property
    def width(self) -> int:
        """The number of features of a picture, over all outputs."""
        return self._dtype.itemsize // 2

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        outputs = self.run(np.zeros((1, *self.stored.stored_shape), np.uint8))
        return np.dtype([(name, np.float16, values.shape[1:]) for name, values in outputs.items()])

    @cached_property
    def _checksum(self) -> int:
        checksum = zlib.crc32(self.model.graph)
        for array in self.model.weights.values():
            checksum = zlib.crc32(array.data, checksum)
        return checksum
