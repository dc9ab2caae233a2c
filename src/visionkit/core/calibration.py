"""Turn logits into probabilities that mean what they say."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TEMPERATURES = (0.01, 100.0)
_MOST_LOGITS = 400_000
# The thresholds that are tried for a tag. With four pictures, going from 0.5 to 0.05 must gain 0.1 of F1.
_LOG_ODDS = np.linspace(-6, 4, 51)
_BLUR, _PRICE = 0.25, 0.06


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


def sigmoid(logits: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def fit_threshold(probabilities: NDArray[Any], present: NDArray[Any]) -> float:
    """The probability from which one tag is best given, by its F1 on held-out pictures.

    Each picture counts by degrees, so that no single one sets the threshold. Leaving 0.5 has a price, which
    falls as the tag has more pictures to justify it.
    """
    probabilities = probabilities.clip(1e-9, 1 - 1e-9)
    given = sigmoid((np.log(probabilities / (1 - probabilities)) - _LOG_ODDS[:, None]) / _BLUR)
    count = present.sum()
    f1 = 2 * (given * present).sum(axis=1) / (given.sum(axis=1) + count + 1e-9)
    return round(float(sigmoid(_LOG_ODDS)[(f1 - _PRICE * _LOG_ODDS**2 / (count + 1)).argmax()]), 4)
