"""Correct a regression's scores for each class, from held-out pictures.

Least squares aims at 1 for a picture's class and 0 for the others. But the fewer pictures a class has, the further
its scores fall short, so a rare class ranks its own pictures first and still never wins.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.core.calibration import sigmoid

Array = NDArray[Any]

# A class is rare if the largest has over this many times its pictures.
_RARE = 3
# The share of right answers that all the rare classes together may cost.
_PRICE = 0.01
_BOOSTS_TRIED = 32
# A tag's log-odds are about `10 * score - 5`. Its held-out pictures move both numbers, by about this spread.
_SLOPE, _INTERCEPT = 10.0, -5.0
_SLOPE_SPREAD, _INTERCEPT_SPREAD = 20.0, 5.0
_NEWTON_STEPS = 12
# On fewer pictures, a fit for each tag adds more noise than it removes.
_FEWEST_TO_CALIBRATE = 50


@dataclass(frozen=True)
class Correction:
    """A scale and a bias for each class."""

    scale: NDArray[np.float32]
    bias: NDArray[np.float32]

    def of(self, scores: Array) -> NDArray[np.float32]:
        return np.asarray(scores * self.scale + self.bias, np.float32)


def rarities(counts: Array) -> Array:
    """For classes with these numbers of pictures. A class is rare above 1."""
    return np.asarray(counts.max() / _RARE / counts.clip(1))


def boost_rare_classes(scores: Array, labels: Array) -> Correction:
    """Scale up each rare class, until it wins from half of its usual score, or until that costs too much.

    A few pictures say little of their own class, but the many others show the price exactly.
    """
    counts, tested = np.bincount(labels, minlength=scores.shape[1]), ~np.isnan(scores[:, 0])
    scores, labels = scores[tested], labels[tested]
    scale, rarity = np.ones(len(counts), np.float32), rarities(counts)
    rare = (counts > 0) & (rarity > 1)
    own, right = scores[np.arange(len(labels)), labels], scores.argmax(axis=1) == labels
    if not (common := own[~rare[labels]]).size:
        return Correction(scale, np.zeros_like(scale))
    second, top = np.partition(scores, -2, axis=1)[:, -2:].T
    for index in np.flatnonzero(rare):
        members = labels == index
        # One more picture is imagined that scores 0, since the few at hand may happen to look alike.
        usual = max(own[members].sum() / (members.sum() + 1), 1e-3)
        boosts = np.geomspace(1, np.clip(2 * common.mean() / usual - 1, 1, rarity[index]), _BOOSTS_TRIED)
        wins = boosts[:, None] * scores[:, index] > np.where(scores[:, index] == top, second, top)
        lost, found = (wins != members)[:, right].sum(axis=1), wins[:, members & ~right].sum(axis=1)
        scale[index] = boosts[lost <= np.maximum(found, _PRICE * len(labels) / rare.sum())].max(initial=1)
    return Correction(scale, np.zeros_like(scale))


def calibrate_tags(scores: Array, labels: Array) -> Correction:
    """Platt's logistic fit for each tag. The corrected scores are log-odds, divided by the usual slope."""
    tested = ~np.isnan(scores[:, 0])
    scores, present = scores[tested].astype(float), labels[tested] > 0
    having, lacking = present.sum(axis=0), (~present).sum(axis=0)
    aims = np.where(present, (having + 1) / (having + 2), 1 / (lacking + 2))
    slope, intercept = np.zeros((2, scores.shape[1]))
    for _ in range(_NEWTON_STEPS):
        probabilities = sigmoid(scores * slope + intercept)
        misses, curvature = aims - probabilities, probabilities * (1 - probabilities)
        slope_pull = (misses * scores).sum(axis=0) + (_SLOPE - slope) / _SLOPE_SPREAD**2
        intercept_pull = misses.sum(axis=0) + (_INTERCEPT - intercept) / _INTERCEPT_SPREAD**2
        of_slope = (curvature * scores**2).sum(axis=0) + _SLOPE_SPREAD**-2
        of_both, of_intercept = (curvature * scores).sum(axis=0), curvature.sum(axis=0) + _INTERCEPT_SPREAD**-2
        step = (slope_pull * of_intercept - intercept_pull * of_both) / (of_slope * of_intercept - of_both**2)
        step = np.maximum(step, 1 - slope)  # A higher score must never make a tag less likely.
        slope, intercept = slope + step, intercept + (intercept_pull - of_both * step) / of_intercept
    known = (np.minimum(having, lacking) > 1) & (len(scores) >= _FEWEST_TO_CALIBRATE)
    scale, bias = (np.where(known, *each) / _SLOPE for each in ((slope, _SLOPE), (intercept, _INTERCEPT)))
    return Correction(scale.astype(np.float32), bias.astype(np.float32))
