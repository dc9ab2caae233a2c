"""Array arithmetic that several layers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def unit_length(rows: NDArray[Any]) -> NDArray[np.float32]:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.asarray(rows / (lengths + 1e-12), np.float32)


def at_most(limit: int, count: int, seed: int = 0) -> NDArray[np.intp]:
    """Up to `limit` of the numbers below `count`, drawn evenly, in ascending order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])
