"""How unlike a picture is to those that the model was trained on.

The distance is Mahalanobis', from a unit-length feature vector to the nearest class's mean. It is exact along the
main directions in which pictures vary within their classes, and all other directions share one variance.

A new class of the same kind is seldom far by that measure, but a ridge head gives it a low top score, so that counts
too. And at unit length a blank frame can lie among smooth pictures, so such frames are recognised directly.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.vectors import at_most, unit_length
from visionkit.core.calibration import fit_temperature
from visionkit.heads.softening import fit_softening, usual_softening

if TYPE_CHECKING:
    from visionkit.runtime.graph import Graph

Floats = NDArray[np.float32]

FALSE_ALARMS = 0.045
FEWEST_HELD_OUT = 25
MOST_FITTED = 2000
_FEWEST_A_CLASS = 8
_DIRECTIONS = 64
_FOLDS = 4
# Each is measured in its own spread. From 2 to 4 find a left-out class alike, and the distance alone far less often.
_SCORE_WEIGHT = 3
_LEAST_SCORE_SPREAD = 0.02
# A picture of quite another kind can score well by chance, so the distance keeps some false alarms of its own.
_FAR_FALSE_ALARMS = 0.01
# A picture counts as blank from this share of the way between the most alike class and a blank frame.
_TOWARDS_BLANK = 0.4
_BLANK_CLASS = 0.95


@dataclass(frozen=True)
class Familiarity:
    """Format 1 has only the first four."""

    directions: Floats
    """`K×D`. A step along one of these counts for less, by its squared length."""
    centres: Floats
    """`C×D`: the class means, in the form that `levels` completes to a squared distance."""
    levels: Floats
    threshold: Floats
    held_out: Floats | None = None
    """The percentiles, from 0 to 100, of held-out pictures' unfamiliarity."""
    softening: Floats | None = None
    """`onset` and `slope`: logits are divided by `1 + slope · max(0, unfamiliarity - onset)`."""
    usual_scores: Floats | None = None
    """Each class's median score on its own pictures."""
    score_weights: Floats | None = None
    """For each class, what a top score's shortfall from the usual adds to the squared distance."""
    farthest: Floats | None = None
    """Beyond this squared distance, a picture is unfamiliar whatever its score."""
    blanks: Floats | None = None
    """`B×D`: blank frames, in the form that `blank_levels` completes to an unfamiliarity."""
    blank_levels: Floats | None = None

    def unfamiliarity(self, features: NDArray[Any], logits: NDArray[Any] | None = None) -> Floats:
        """A picture above 1 is unfamiliar. `logits` are needed if the fit had them."""
        vectors = unit_length(features)
        nearest = (_products(vectors, self.centres) + self.levels).min(axis=1)
        distances = nearest - np.square(_products(vectors, self.directions)).sum(axis=1)
        values = self._with_scores(distances, logits) / self.threshold
        if self.farthest is not None:
            values = np.maximum(values, (distances > self.farthest) * distances / self.farthest)
        if self.blanks is not None and self.blank_levels is not None:
            values = np.maximum(values, (_products(vectors, self.blanks) + self.blank_levels).max(axis=1))
        return np.asarray(values)

    def add_to(self, graph: Graph, features: str, logits: str) -> str:
        """`unfamiliarity`, in an exported graph."""
        vectors = graph.unit_length(features)
        products = graph.op("Gemm", vectors, self.centres, self.levels, transB=1)
        nearest = graph.op("ReduceMin", products, [1], keepdims=0)
        steps = graph.op("Gemm", vectors, self.directions, transB=1)
        values = distances = graph.op("Sub", nearest, graph.op("ReduceSumSquare", steps, [1], keepdims=0))
        if self.usual_scores is not None and self.score_weights is not None:
            best = graph.op("ArgMax", logits, axis=1, keepdims=0)
            usual, weights = (graph.op("Gather", each, best) for each in (self.usual_scores, self.score_weights))
            shortfall = graph.op("Sub", usual, graph.op("ReduceMax", logits, [1], keepdims=0))
            values = graph.op("Relu", graph.op("Add", distances, graph.op("Mul", shortfall, weights)))
        values = graph.op("Div", values, self.threshold)
        if self.farthest is not None:
            values = graph.op("Max", values, graph.op("ThresholdedRelu", graph.op("Div", distances, self.farthest)))
        if self.blanks is not None and self.blank_levels is not None:
            likeness = graph.op("Gemm", vectors, self.blanks, self.blank_levels, transB=1)
            values = graph.op("Max", values, graph.op("ReduceMax", likeness, [1], keepdims=0))
        return values

    def _with_scores(self, distances: Floats, logits: NDArray[Any] | None) -> Floats:
        if self.usual_scores is None or self.score_weights is None or logits is None:
            return distances
        added = self.score_weights[logits.argmax(axis=1)] * _shortfalls(logits, self.usual_scores)
        return np.asarray(np.maximum(distances + added, 0))


def familiarity_from_held_out(trained_on: Floats, labels: NDArray[Any], held_out: Floats) -> Familiarity | None:
    """For features that were trained: the threshold comes from pictures that training didn't fit."""
    if len(held_out) < FEWEST_HELD_OUT:
        return None
    fitted = _fit(trained_on, labels)
    return _with_threshold(fitted, fitted.unfamiliarity(held_out))


def familiarity_from_folds(
    features: Floats,
    labels: NDArray[Any],
    groups: NDArray[Any],
    logits: Floats,
    new_scenes: Floats | None = None,
    blanks: Floats | None = None,
) -> Familiarity | None:
    """For frozen features: each picture is measured from a fit that lacks its group.

    Args:
        features: Those of the training pictures.
        labels: Their strata.
        groups: Pictures that must be held out together.
        logits: A ridge head's for these pictures, held out; NaN where there are none.
        new_scenes: The same with whole clusters held out, where repeated scenes make `logits` too good to
            calibrate by. The softening is then fitted on these. Not for tags.
        blanks: The features of `blank_frames`.
    """
    fold_of = np.unique(groups, return_inverse=True)[1] % _FOLDS
    if not fold_of.any() or len(labels) < FEWEST_HELD_OUT:
        return None
    distances = np.zeros(len(labels), np.float32)
    for fold in (fold_of == number for number in np.unique(fold_of)):
        distances[fold] = _fit(features[~fold], labels[~fold]).unfamiliarity(features[fold])
    fitted, tested = _fit(features, labels), ~np.isnan(logits[:, 0])
    if blanks is not None:
        fitted = _with_blanks(fitted, unit_length(blanks), unit_length(features), labels)
    # Pictures without a tag have a stratum past the last class. Where there are such, a low top score is normal.
    if tested.sum() < FEWEST_HELD_OUT or labels.max() >= logits.shape[1]:
        return _with_threshold(fitted, distances)
    distances, logits, labels = distances[tested], logits[tested], labels[tested]
    fitted = _with_usual_scores(fitted, distances, logits, labels)
    fitted = _with_threshold(fitted, fitted._with_scores(distances, logits))
    if new_scenes is None or (known := ~np.isnan(new_scenes[tested, 0])).sum() < FEWEST_HELD_OUT:
        return fitted
    scores, temperature = new_scenes[tested][known], fit_temperature(logits, labels)
    unfamiliarity = fitted._with_scores(distances[known], scores) / fitted.threshold
    return replace(fitted, softening=fit_softening(scores / temperature, labels[known], unfamiliarity))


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


def _with_usual_scores(fitted: Familiarity, distances: Floats, logits: Floats, labels: NDArray[Any]) -> Familiarity:
    """Class by class, or the pictures of a small or varied class would be the unfamiliar ones."""
    usual = np.full(logits.shape[1], np.median(logits.max(axis=1)), np.float32)
    for label in np.unique(labels):
        usual[label] = np.median(logits[labels == label, label])
    shortfalls = _shortfalls(logits, usual)
    squares = np.square(shortfalls) + _LEAST_SCORE_SPREAD**2
    sums, counts = (np.bincount(labels, each, len(usual)) for each in (squares, None))
    spreads = np.sqrt((sums + _FEWEST_A_CLASS * squares.mean()) / (counts + _FEWEST_A_CLASS))
    scaled = shortfalls / spreads[logits.argmax(axis=1)]
    of_distances, of_scores = (np.diff(np.quantile(each, [0.5, 0.95])) for each in (distances, scaled))
    weights = _SCORE_WEIGHT * of_distances / np.maximum(of_scores, 1) / spreads
    farthest = _passed_by(_FAR_FALSE_ALARMS, distances) if len(distances) * _FAR_FALSE_ALARMS >= 1 else None
    return replace(fitted, usual_scores=usual, score_weights=weights.astype("f"), farthest=farthest)


def _with_blanks(fitted: Familiarity, blanks: Floats, vectors: Floats, labels: NDArray[Any]) -> Familiarity:
    """A frame that some class looks like, as a class of empty frames would, is left out."""
    cosines = vectors @ blanks.T
    closest = np.max([np.quantile(cosines[labels == label], 0.95, axis=0) for label in np.unique(labels)], axis=0)
    if not (kept := closest < _BLANK_CLASS).any():
        return fitted
    # It is 0 as far as the most alike class reaches, and 1 at the limit.
    steepness = 1 / (_TOWARDS_BLANK * (1 - closest[kept]))
    scaled, levels = blanks[kept] * steepness[:, None], -closest[kept] * steepness
    return replace(fitted, blanks=scaled.astype("f"), blank_levels=levels.astype("f"))


def _with_threshold(fitted: Familiarity, distances: Floats) -> Familiarity:
    threshold = _passed_by(FALSE_ALARMS, distances)
    held_out = np.percentile(distances / threshold, range(101)).astype("f")
    return replace(fitted, threshold=threshold, held_out=held_out, softening=usual_softening(held_out))


def _passed_by(share: float, values: Floats) -> Floats:
    """The value that this share of new ones will exceed."""
    rank = math.ceil((len(values) + 1) * (1 - share))
    return np.maximum(np.sort(values)[rank - 1 : rank], np.float32(1e-5))


def _shortfalls(logits: NDArray[Any], usual: Floats) -> Floats:
    return np.asarray(usual[logits.argmax(axis=1)] - logits.max(axis=1))


def _products(vectors: Floats, rows: Floats) -> Floats:
    # Not `@`: the threads that BLAS would wake go on spinning, and slow the next prediction.
    return np.asarray(np.einsum("nd,kd->nk", vectors, rows))
