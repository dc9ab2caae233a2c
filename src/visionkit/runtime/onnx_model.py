"""A network as data, and the one small protocol of whatever runs it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Weights = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class OnnxModel:
    """An ONNX graph whose weights are kept beside it, by name, so that they are stored only once."""

    graph: bytes
    weights: Weights
    """Exactly the weights that the graph names."""


class Runtime(Protocol):
    """Runs one network. Several threads may call it at once."""

    def __call__(self, batch: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        """The network's outputs, by name."""
