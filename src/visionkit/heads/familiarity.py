"""How far a picture is from those that the model was trained on.

The distance is Mahalanobis', from a unit-length feature vector to the nearest class's mean. It is exact along the
main directions in which pictures vary within their classes, and all other directions share one variance.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.vectors import at_most, unit_length

if TYPE_CHECKING:
    from visionkit.runtime.graph import Graph

Floats = NDArray[np.float32]

FALSE_ALARMS = 0.04
FEWEST_HELD_OUT = math.ceil(1 / FALSE_ALARMS)
MOST_FITTED = 2000
_FEWEST_A_CLASS = 8
_DIRECTIONS = 64
_FOLDS = 4


@dataclass(frozen=True)
class Familiarity:
    directions: Floats
    """`K×D`. A step along one of these counts for less, by its squared length."""
    centres: Floats
    """`C×D`: the class means, in the form that `levels` completes to a squared distance."""
    levels: Floats
    threshold: Floats
    held_out: Floats | None = None
    """The percentiles, from 0 to 100, of held-out pictures' unfamiliarity. Format 1 has none."""

    def unfamiliarity(self, features: NDArray[Any]) -> Floats:
        """The squared distance over the threshold, so that a picture above 1 is unfamiliar."""
        vectors = unit_length(features)
        # Not `@`: the threads that BLAS would wake go on spinning, and slow the next prediction.
        products, steps = (np.einsum("nd,kd->nk", vectors, each) for each in (self.centres, self.directions))
        return np.asarray(((products + self.levels).min(axis=1) - np.square(steps).sum(axis=1)) / self.threshold)

    def add_to(self, graph: Graph, features: str) -> str:
        """`unfamiliarity`, in an exported graph."""
        vectors = graph.unit_length(features)
        products = graph.op("Gemm", vectors, self.centres, self.levels, transB=1)
        nearest = graph.op("ReduceMin", products, [1], keepdims=0)
        steps = graph.op("Gemm", vectors, self.directions, transB=1)
        forgiven = graph.op("ReduceSumSquare", steps, [1], keepdims=0)
        return graph.op("Div", graph.op("Sub", nearest, forgiven), self.threshold)


def familiarity_from_held_out(trained_on: Floats, labels: NDArray[Any], held_out: Floats) -> Familiarity | None:
    """For features that were trained: the threshold comes from pictures that training didn't fit."""
    fitted = _fit(trained_on, labels)
    return _with_threshold(fitted, fitted.unfamiliarity(held_out))


def familiarity_from_folds(
    features: Floats, labels: NDArray[Any], groups: NDArray[Any], logits: Floats
) -> Familiarity | None:
    """For frozen features: each picture is measured from a fit that lacks its group.

    `logits` are the model's for these pictures, held out; NaN where there are none.
    """
    fold_of = np.unique(groups, return_inverse=True)[1] % _FOLDS
    if not fold_of.any():
        return None
    folds = (fold_of == fold for fold in range(_FOLDS))
    distances = [_fit(features[~fold], labels[~fold]).unfamiliarity(features[fold]) for fold in folds]
    return _with_threshold(_fit(features, labels), np.concatenate(distances))


def sample_for_familiarity(labels: NDArray[Any], most: int) -> NDArray[np.intp]:
    """A sample that also has some pictures of every class, however rare."""
    sample = at_most(most, len(labels))
    firsts = [np.flatnonzero(labels == label)[:_FEWEST_A_CLASS] for label in np.unique(labels)]
    rare = [each for each in firsts if (labels[sample] == labels[each[0]]).sum() < _FEWEST_A_CLASS]
    return np.unique(np.concatenate([sample, *rare]))


def _fit(features: Floats, labels: NDArray[Any]) -> Familiarity:
    offsets, (present, labels) = unit_length(features), np.unique(labels, return_inverse=True)
    means = np.stack([offsets[labels == label].mean(axis=0) for label in range(len(present))])
    offsets -= means[labels]
    count, width = offsets.shape
    kept = max(1, min(_DIRECTIONS, count // 4, width // 2))
    # Power iteration from random mixes of the pictures is far quicker than a full decomposition.
    mixes = offsets.T @ np.random.default_rng(0).standard_normal((count, kept), np.float32)
    basis = np.linalg.qr(offsets.T @ (offsets @ mixes))[0]
    steps = offsets @ basis
    variances, turn = np.linalg.eigh(steps.T @ steps / count)
    others = max(np.vdot(offsets, offsets) / count - variances.sum(), 1e-4) / max(1, width - kept)
    directions = basis @ turn * np.sqrt(1 - others / np.maximum(variances, others))
    pulled = means - means @ directions @ directions.T
    arrays = directions.T, -2 * pulled, 1 + (means * pulled).sum(axis=1), np.ones(1)
    return Familiarity(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _with_threshold(fitted: Familiarity, distances: Floats) -> Familiarity | None:
    if len(distances) < FEWEST_HELD_OUT:
        return None
    rank = math.ceil((len(distances) + 1) * (1 - FALSE_ALARMS))
    threshold = np.maximum(np.sort(distances)[rank - 1 : rank], np.float32(1e-5))
    return replace(fitted, threshold=threshold, held_out=np.percentile(distances / threshold, range(101)).astype("f"))
