"""The frozen networks of the automatic recipe, and their features for a set of pictures."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit import transforms
from visionkit.backbones.dinov2 import dinov2
from visionkit.backbones.mobilenet import mobilenet
from visionkit.base.process_group import SINGLE_PROCESS, ProcessGroup
from visionkit.data.cache import CachedStep, cached_rows
from visionkit.data.reading import DecodedImages
from visionkit.data.rows import Rows
from visionkit.errors import ModelError
from visionkit.models.weights import read_weights, weights_file
from visionkit.runtime.graph import UINT8, Graph
from visionkit.runtime.onnx_model import OnnxModel, Weights
from visionkit.runtime.onnx_runtime import OnnxRuntime
from visionkit.transforms import Preset

TINY_SIDE = 48
_BATCH = 4


@dataclass(frozen=True)
class Backbone:
    title: str
    name: str
    """timm's name for the weights."""
    add: Callable[[Graph, str, Weights, int], dict[str, list[str]]]


MOBILENET = Backbone("MobileNetV3", "mobilenetv3_large_100.ra_in1k", mobilenet)
DINOV2 = Backbone("DINOv2-small", "vit_small_patch14_dinov2.lvd142m", dinov2)


def working_side(size: tuple[int, int]) -> int:
    """The side at which MobileNet sees pictures of this usual size. Enlarging tiny ones further adds nothing."""
    return 112 if max(size) <= TINY_SIDE else 224


def backbone_preset(side: int) -> Preset:
    """The whole picture, as both backbones expect it."""
    return transforms.squash(side) + transforms.imagenet()


class Extractor:
    """A backbone that takes a preset's pixels and looks at them `side` pixels wide.

    Its outputs are named `VIEW/NUMBER`. A view is one kind of evidence: object, texture or layout.
    """

    def __init__(self, backbone: Backbone, preset: Preset, side: int, local: Path | None = None) -> None:
        self.backbone, self.preset, self.side = backbone, preset, side
        path = weights_file(f"timm/{backbone.name}", local)
        channels, height, width = preset.input_shape
        graph = Graph()
        x = graph.scaled(graph.input("pixels", UINT8, ["N", height, width, channels]), preset)
        if preset.grey:
            x = graph.op("Tile", x, [1, 3, 1, 1])
        if (height, width) != (side, side):
            x = graph.resized(x, [side, side], "linear")
        try:
            views = backbone.add(graph, x, read_weights(path), side)
        except KeyError as error:
            raise ModelError(f"{path} doesn't hold the weights of {backbone.name}: it lacks {error}.") from error
        for view, taps in views.items():
            for number, tap in enumerate(taps):
                graph.output(f"{view}/{number}", graph.op("Flatten", tap), ["N", f"{view}{number}"])
        self.network = graph.network()
        self.run = OnnxRuntime(self.network)

    def features(self, pictures: DecodedImages, processes: ProcessGroup = SINGLE_PROCESS) -> Rows:
        """A row for each picture, with a field for each output. Only what the cache lacks is computed."""
        outputs = self.run(pictures.pixels([0]))
        dtype = np.dtype([(name, np.float16, values.shape[1]) for name, values in outputs.items()])

        def compute(positions: list[int]) -> tuple[NDArray[Any], dict[int, str]]:
            rows = np.empty(len(positions), dtype)
            for name, values in self.run(pictures.pixels(positions)).items():
                rows[name] = values
            return rows, {}

        identity = pictures.identity and [pictures.identity, _checksum(self.network)]
        work = CachedStep(title=self.backbone.title, dtype=dtype, identity=identity, compute=compute, batch=_BATCH)
        return cached_rows(work, pictures.digests, processes)[0]


def _checksum(network: OnnxModel) -> int:
    checksum = zlib.crc32(network.graph)
    for array in network.weights.values():
        checksum = zlib.crc32(array.data, checksum)
    return checksum
