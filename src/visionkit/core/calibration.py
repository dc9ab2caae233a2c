"""Turn logits into probabilities that mean what they say."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TEMPERATURES = (0.01, 100.0)
_MOST_LOGITS = 400_000


def softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    powers: NDArray[np.float64] = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def fit_temperature(logits: NDArray[Any], labels: NDArray[Any]) -> float:
    """The divisor under which held-out `logits` are likeliest.

    One error is imagined beside the real pictures, so that a few perfect answers don't license certainty.
    """
    every = max(1, logits.size // _MOST_LOGITS)
    logits, labels = logits[::every], labels[::every]
    doubt = 1 / (len(labels) + 2)
    of_truth = logits[np.arange(len(labels)), labels]
    of_others = (logits.sum(axis=1) - of_truth) / (logits.shape[1] - 1)
    aim = ((1 - doubt) * of_truth + doubt * of_others).mean()
    low, high = _TEMPERATURES
    # The loss is least where the expected logit equals the aim, and that falls as the temperature rises.
    for _ in range(14):
        middle = (low * high) ** 0.5
        too_sure = (softmax(logits / middle) * logits).sum(axis=1).mean() > aim
        low, high = (middle, high) if too_sure else (low, middle)
    return float((low * high) ** 0.5)
