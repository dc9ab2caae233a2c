"""Less sure probabilities for less familiar pictures. A softening is an array of an onset and a slope."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.calibration import softmax

Floats = NDArray[np.float32]

# A strength is what the divisor gains from the onset to the threshold of unfamiliarity.
_USUAL_STRENGTH = 0.05
_STRENGTHS = np.linspace(0, 2, 41).tolist()


def divisors(unfamiliarity: NDArray[Any], softening: Floats) -> NDArray[Any]:
    """A column to divide the logits by."""
    onset, slope = softening
    return np.asarray(1 + slope * np.maximum(unfamiliarity[:, None] - onset, 0))


def usual_softening(held_out: Floats, strength: float = _USUAL_STRENGTH) -> Floats:
    """Nine in ten pictures like the held-out ones, whose unfamiliarity this is, keep their calibration."""
    return _softening(float(np.quantile(held_out, 0.9)), strength)


def fit_softening(logits: Floats, labels: NDArray[Any], unfamiliarity: Floats) -> Floats:
    """The softening under which these calibrated logits of new scenes are likeliest.

    No one strength suits all: on new scenes one backbone is far too sure, and another hardly at all.
    """

    def likelihood(softening: Floats) -> float:
        probabilities = softmax(logits / divisors(unfamiliarity, softening))
        return float(np.log(probabilities[np.arange(len(labels)), labels] + 1e-12).mean())

    return max((_softening(0, strength) for strength in _STRENGTHS), key=likelihood)


def _softening(onset: float, strength: float) -> Floats:
    return np.array([onset, strength / max(1 - onset, 0.01)], np.float32)
