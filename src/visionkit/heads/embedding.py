"""From the backbones' raw outputs to one unit vector for each picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from visionkit.base.vectors import unit_length
from visionkit.data.rows import Indices, Rows
from visionkit.runtime.graph import Graph

Floats = NDArray[np.float32]

# Keeps a channel that hardly varies from being blown up into noise.
_DEVIATION_FLOOR = 0.1


@dataclass(frozen=True)
class View:
    """Some outputs of one backbone, standardised, so that each counts the same whatever its width."""

    backbone: int
    name: str
    outputs: list[str]
    mean: Floats
    factor: Floats

    def of(self, features: Sequence[Rows], indices: Indices) -> Floats:
        raw = np.hstack([features[self.backbone].take(name, indices) for name in self.outputs], dtype=np.float32)
        raw -= self.mean
        raw *= self.factor
        return unit_length(raw)

    def add_to(self, graph: Graph, outputs: Sequence[Mapping[str, str]]) -> str:
        raw = graph.op("Concat", *(outputs[self.backbone][name] for name in self.outputs), axis=1)
        return graph.unit_length(graph.op("Mul", graph.op("Sub", raw, self.mean), self.factor))


def views_of(features: Sequence[Rows], sample: Indices) -> list[View]:
    views = []
    for backbone, rows in enumerate(features):
        names = rows.dtype.names or ()
        for view in dict.fromkeys(name.partition("/")[0] for name in names):
            outputs = [name for name in names if name.startswith(f"{view}/")]
            values = [rows.take(name, sample).astype(np.float32) for name in outputs]
            deviations = [each.std(axis=0) for each in values]
            factors = [1 / (d + _DEVIATION_FLOOR * d.mean() + 1e-3) / len(d) ** 0.5 for d in deviations]
            mean = np.concatenate([each.mean(axis=0) for each in values])
            views.append(View(backbone, view, outputs, mean, np.concatenate(factors)))
    return views


@dataclass(frozen=True)
class Embedding:
    """Views side by side, each with its share of the vector's squared length."""

    parts: list[tuple[View, float]]

    def of(self, features: Sequence[Rows], indices: Indices) -> Floats:
        return np.hstack([view.of(features, indices) * share**0.5 for view, share in self.parts])

    def add_to(self, graph: Graph, outputs: Sequence[Mapping[str, str]]) -> str:
        parts = [graph.op("Mul", view.add_to(graph, outputs), share**0.5) for view, share in self.parts]
        return graph.op("Concat", *parts, axis=1)
