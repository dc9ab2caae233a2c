"""Missing and wrong tags."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from visionkit.audit.findings import Doubt
from visionkit.core.calibration import sigmoid
from visionkit.core.task import MULTI_LABEL
from visionkit.data.dataset import ImageDataset

# The share of pictures that is assumed to have a mistake, before they are looked at.
_MISTAKEN = 0.05
# How firmly a tag's slope and offset are held to those that all tags share, so that a rare tag can't stray.
_FIRMNESS = np.array([[3.0], [0.3]])
# Beside the most doubtful tag, a suggestion changes those with these odds against them.
_ALSO_CHANGED = 3


def ranked_tag_doubts(held_out: NDArray[Any], dataset: ImageDataset[Any]) -> list[Doubt]:
    """Every picture, by how much likelier its tags would be with one added or taken away."""
    has = dataset.labels > 0
    against = np.where(has, -1, 1) * _calibrated(held_out, has).clip(-30, 30)
    # A slip could have added any absent tag, but dropped only one of the few present, so each drop is likelier.
    ways = np.where(has, (~has).sum(axis=1, keepdims=True), has.sum(axis=1, keepdims=True)) + 1
    odds = _MISTAKEN * (np.exp(against) / ways).sum(axis=1)
    doubts = []
    for at in np.argsort(-odds, stable=True):
        changed = against[at] >= min(against[at].max(), np.log(_ALSO_CHANGED))
        doubts.append(
            Doubt(
                sample=dataset.samples[at],
                label_probability=float(sigmoid(-against[at]).min()),
                suggested_labels=tuple(sorted(compress(dataset.classes, has[at] ^ changed))),
                probability=float(odds[at] / (1 + odds[at])),
            )
        )
    return doubts


def _calibrated(scores: NDArray[Any], has: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Log-odds, with a slope and an offset for each tag. Under one temperature, a vague tag would fill the list."""
    shared = scores.astype(np.float64) / MULTI_LABEL.fit_temperature(scores, has.astype(np.int64))
    # Allowing for slips keeps the very mistakes that are sought from making a clear tag seem vague.
    signs, slip = np.where(has, 1, -1), _MISTAKEN / has.shape[1]

    def logits(changes: NDArray[Any]) -> NDArray[np.float64]:
        slopes, offsets = changes.reshape(2, -1)
        return np.asarray(shared * (1 + slopes) + offsets)

    def loss_and_gradient(changes: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        right, pull = sigmoid(signs * logits(changes)), (_FIRMNESS * changes.reshape(2, -1)).ravel()
        likelihood = slip + (1 - 2 * slip) * right
        errors = -signs * (1 - 2 * slip) * right * (1 - right) / likelihood
        loss = pull @ changes / 2 - np.log(likelihood).sum()
        return loss, np.concatenate([(errors * shared).sum(axis=0), errors.sum(axis=0)]) + pull

    start = np.zeros(2 * has.shape[1])
    return logits(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x)
