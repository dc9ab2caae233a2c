"""How far a picture is from those that the model was trained on.

The distance is Mahalanobis', between unit-length feature vectors: exact along the main directions in which the
training pictures vary, with one variance shared by all the other directions.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.vectors import unit_length

if TYPE_CHECKING:
    from visionkit.models.graph import Graph

Floats = NDArray[np.float32]

FALSE_ALARMS = 0.04
FEWEST_HELD_OUT = math.ceil(1 / FALSE_ALARMS)
MOST_FITTED = 2000
_DIRECTIONS = 64
_FOLDS = 4


@dataclass(frozen=True)
class Familiarity:
    centre: Floats
    directions: Floats
    """`D×K`, orthonormal."""
    discounts: Floats
    """For each direction, the share of a squared step along it that is forgiven."""
    threshold: Floats

    def unfamiliarity(self, features: NDArray[Any]) -> Floats:
        """The squared distance over the threshold, so that a picture above 1 is unfamiliar."""
        offsets = unit_length(features) - self.centre
        distances = np.square(offsets).sum(axis=1) - np.square(offsets @ self.directions) @ self.discounts
        return np.asarray(distances / self.threshold)

    def add_to(self, graph: Graph, features: str) -> str:
        """`unfamiliarity`, in an exported graph."""
        offsets = graph.op("Sub", graph.unit_length(features), self.centre)
        steps = graph.op("MatMul", offsets, self.directions)
        forgiven = graph.op("MatMul", graph.op("Mul", steps, steps), self.discounts)
        whole = graph.op("ReduceSumSquare", offsets, [1], keepdims=0)
        return graph.op("Div", graph.op("Sub", whole, forgiven), self.threshold)


def familiarity_from_held_out(trained_on: Floats, held_out: Floats) -> Familiarity | None:
    """For features that were trained: the threshold comes from pictures that training didn't fit."""
    fitted = _fit(trained_on)
    return _with_threshold(fitted, fitted.unfamiliarity(held_out))


def familiarity_from_folds(features: Floats, groups: NDArray[Any]) -> Familiarity | None:
    """For frozen features: each picture is measured from a fit that lacks its group."""
    fold_of = np.unique(groups, return_inverse=True)[1] % _FOLDS
    if not fold_of.any():
        return None
    distances = [_fit(features[fold_of != k]).unfamiliarity(features[fold_of == k]) for k in range(_FOLDS)]
    return _with_threshold(_fit(features), np.concatenate(distances))


def _fit(features: Floats) -> Familiarity:
    offsets = unit_length(features)
    offsets -= (centre := offsets.mean(axis=0))
    count, width = offsets.shape
    kept = max(1, min(_DIRECTIONS, count // 4, width // 2))
    # Power iteration from random mixes of the pictures is far quicker than a full decomposition.
    mixes = offsets.T @ np.random.default_rng(0).standard_normal((count, kept), np.float32)
    basis = np.linalg.qr(offsets.T @ (offsets @ mixes))[0]
    steps = offsets @ basis
    variances, turn = np.linalg.eigh(steps.T @ steps / count)
    others = max(np.vdot(offsets, offsets) / count - variances.sum(), 1e-6) / max(1, width - kept)
    discounts = 1 - others / np.maximum(variances, others)
    return Familiarity(centre, np.ascontiguousarray(basis @ turn), discounts.astype("f"), np.ones(1, "f"))


def _with_threshold(fitted: Familiarity, distances: Floats) -> Familiarity | None:
    if len(distances) < FEWEST_HELD_OUT:
        return None
    rank = math.ceil((len(distances) + 1) * (1 - FALSE_ALARMS))
    return replace(fitted, threshold=np.maximum(np.sort(distances)[rank - 1 : rank], np.float32(1e-5)))
