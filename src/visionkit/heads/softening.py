"""Less sure probabilities for pictures that are less familiar than most held-out ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.calibration import fit_temperature, softmax

Floats = NDArray[np.float32]
Scored = tuple[Floats, Floats]
"""Pictures' logits and unfamiliarity."""

_ONSET_PERCENTILE = 75
# A strength is what the divisor gains from the onset to the threshold. Fitted ones mostly lie between 0 and 0.4.
_USUAL_STRENGTH = 0.15
_STRENGTHS = np.linspace(0, 1, 21).tolist()
# Pictures like the held-out ones must keep their calibration, so their mean confidence may fall only this far.
_MOST_LOST = 0.01
_FEWEST = 25


def divisors(unfamiliarity: NDArray[Any], softening: Floats) -> NDArray[Any]:
    """A column to divide the logits by."""
    onset, slope = softening
    return np.asarray(1 + slope * np.maximum(unfamiliarity[:, None] - onset, 0))


def usual_softening(percentiles: Floats, strength: float = _USUAL_STRENGTH) -> Floats:
    """The onset and the slope, from the percentiles of held-out pictures' unfamiliarity."""
    onset = percentiles[_ONSET_PERCENTILE]
    return np.array([onset, strength / max(1 - onset, 0.01)], np.float32)


def fit_softening(percentiles: Floats, labels: NDArray[Any], held_out: Scored, by_cluster: Scored) -> Floats:
    """The softening that suits held-out clusters best, which stand in for new scenes. Rows of NaN were not tested.

    No one strength suits all: on new scenes one backbone is far too sure, and another hardly at all.
    """
    tested = np.flatnonzero(~np.isnan(by_cluster[0][:, 0]))
    if len(tested) < _FEWEST:
        return usual_softening(percentiles)
    temperature = fit_temperature(held_out[0], labels)

    def probabilities(scored: Scored, softening: Floats) -> NDArray[np.float64]:
        return softmax(scored[0] / temperature / divisors(scored[1], softening))

    candidates = [usual_softening(percentiles, strength) for strength in _STRENGTHS]
    confidence = np.array([probabilities(held_out, each).max(axis=1).mean() for each in candidates])
    likelihood = [np.log(probabilities(by_cluster, each)[tested, labels[tested]] + 1e-12).mean() for each in candidates]
    return candidates[int(np.where(confidence >= confidence[0] - _MOST_LOST, likelihood, -np.inf).argmax())]
