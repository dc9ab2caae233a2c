"""From the backbones' raw outputs to one unit vector for each picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from visionkit.base.vectors import unit_length
from visionkit.runtime.graph import Graph

Floats = NDArray[np.float32]
Indices = Sequence[int] | NDArray[np.integer[Any]]

# Keeps a channel that hardly varies from being blown up into noise.
_DEVIATION_FLOOR = 0.1


class Indexable(Protocol):
    def __getitem__(self, indices: Indices, /) -> NDArray[Any]: ...


Features = Sequence[Mapping[str, Indexable]]
"""For each backbone, an `N×D` array for each of its outputs, which are named `VIEW/NUMBER`."""


@dataclass(frozen=True)
class Selection:
    """Some rows of an array, without copying them."""

    whole: Indexable
    rows: NDArray[np.intp]

    def __getitem__(self, indices: Indices) -> NDArray[Any]:
        return self.whole[self.rows[indices]]


@dataclass(frozen=True)
class View:
    """Some outputs of one backbone, standardised, so that each counts the same whatever its width."""

    backbone: int
    name: str
    outputs: list[str]
    mean: Floats
    factor: Floats

    def of(self, features: Features, indices: Indices) -> Floats:
        raw = np.hstack([features[self.backbone][name][indices] for name in self.outputs], dtype=np.float32)
        raw -= self.mean
        raw *= self.factor
        return unit_length(raw)

    def add_to(self, graph: Graph, outputs: Sequence[Mapping[str, str]]) -> str:
        raw = graph.op("Concat", *(outputs[self.backbone][name] for name in self.outputs), axis=1)
        return graph.unit_length(graph.op("Mul", graph.op("Sub", raw, self.mean), self.factor))


def views_of(features: Features, sample: Indices) -> list[View]:
    views = []
    for backbone, arrays in enumerate(features):
        for view in dict.fromkeys(name.partition("/")[0] for name in arrays):
            outputs = [name for name in arrays if name.startswith(f"{view}/")]
            values = [arrays[name][sample].astype(np.float32) for name in outputs]
            deviations = [each.std(axis=0) for each in values]
            factors = [1 / (d + _DEVIATION_FLOOR * d.mean() + 1e-3) / len(d) ** 0.5 for d in deviations]
            mean = np.concatenate([each.mean(axis=0) for each in values])
            views.append(View(backbone, view, outputs, mean, np.concatenate(factors)))
    return views


@dataclass(frozen=True)
class Embedding:
    """Views next to each other, each with its share of the vector's squared length."""

    parts: list[tuple[View, float]]

    @property
    def backbones(self) -> set[int]:
        return {view.backbone for view, _ in self.parts}

    def of(self, features: Features, indices: Indices) -> Floats:
        return np.hstack([view.of(features, indices) * share**0.5 for view, share in self.parts])

    def add_to(self, graph: Graph, outputs: Sequence[Mapping[str, str]]) -> str:
        parts = [graph.op("Mul", view.add_to(graph, outputs), share**0.5) for view, share in self.parts]
        return graph.op("Concat", *parts, axis=1)
