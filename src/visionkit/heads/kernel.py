"""The classifier on frozen features. It is solved, not trained, and no picture is lost to validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from visionkit.base.threads import chunks
from visionkit.base.vectors import at_most
from visionkit.core.correction import Correction
from visionkit.core.task import Task
from visionkit.heads.embedding import Embedding, Features, Floats, Indices, View, views_of
from visionkit.heads.familiarity import sample_for_familiarity
from visionkit.heads.ridge import Kernel, solve_exactly, solve_on_landmarks
from visionkit.runtime.graph import FLOAT, Graph

MOST_SOLVED_EXACTLY = 6000
SEARCH_PICTURES = 1200
_LANDMARKS = 4096
_FOLDS = 5
_CHUNK = 2048
# From nearly linear, which carries furthest to new scenes, to local, and for noisy labels.
_KERNELS = (Kernel(1, 0.03), Kernel(0.25, 0.01), Kernel(2, 0.2), Kernel(1, 1))
_WEIGHTS = (0, 1, 4)
# A change must lower the held-out loss by this share, so that luck doesn't choose.
_CLEAR_GAIN = 0.015
# On few scenes, the best of twenty tries gains about this much in total loss even if the labels are random.
_LUCKY_NATS = 2
# On varied pictures, holding out clusters about quadruples the loss, so the two then count alike. Where scenes
# repeat, the plain loss is near 0 for every model, and the clusters decide.
CLUSTER_WEIGHT = 0.25
# A class of this many pictures counts half as much as a large one, so that one or two can't decide everything.
_HALF_TRUSTED = 10


@dataclass(frozen=True)
class Labels:
    """What a head is told of its pictures. Each array has a row for each."""

    task: Task
    classes: int
    values: NDArray[Any]
    groups: NDArray[Any]
    """Pictures that must be held out together."""
    clusters: NDArray[Any]
    """Larger groups, of pictures that look alike."""
    cluster_weight: float = CLUSTER_WEIGHT

    def __getitem__(self, indices: Indices) -> Self:
        return replace(self, values=self.values[indices], groups=self.groups[indices], clusters=self.clusters[indices])

    @cached_property
    def targets(self) -> Floats:
        return self.task.targets(self.values, self.classes)

    @cached_property
    def strata(self) -> NDArray[np.int64]:
        return self.task.strata(self.values)

    def testable(self, groups: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether a picture's class is still there once its group is left out."""
        return np.asarray(np.bincount(np.unique(np.stack([self.strata, groups]), axis=1)[0])[self.strata] > 1)

    def even_weights(self, at: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Weights for these pictures, under which each class counts alike, unless it has only a few."""
        counts = np.bincount(self.strata[at])[self.strata[at]]
        return np.asarray(counts / (counts**2 + _HALF_TRUSTED**2))

    def loss(self, held_out: Floats, by_cluster: Floats | None = None) -> float:
        """What models are chosen by. Rows of NaN were not tested."""
        at, mean = ~np.isnan(held_out[:, 0]), 0.0
        if at.any():
            losses = self.task.calibrated_losses(held_out[at], self.values[at])
            mean = float(np.average(losses, weights=self.even_weights(at)))
        return mean if by_cluster is None else mean + self.cluster_weight * self.loss(by_cluster)


@dataclass(frozen=True)
class Head:
    """A picture's scores are its similarities to the landmarks, times the coefficients, plus the bias."""

    embedding: Embedding
    kernel: Kernel
    landmarks: NDArray[np.float16]
    rows: NDArray[np.intp]
    """Which pictures the landmarks are."""
    coefficients: Floats
    correction: Correction
    """Its scale is in the coefficients already."""
    held_out: Floats
    """Each picture's scores from a fit without its group; NaN where it could not be tested."""
    cluster_held_out: Floats
    """The same without its cluster. A large set has these for a sample only."""

    def scores(self, features: Features, indices: Indices) -> Floats:
        landmarks = self.landmarks.T.astype(np.float32)
        parts = (self.embedding.of(features, part) @ landmarks for part in chunks(indices, _CHUNK))
        scores = [self.kernel.of(part) @ self.coefficients + self.correction.bias for part in parts]
        return np.concatenate([self.coefficients[:0], *scores])

    def add_to(self, graph: Graph, vector: str) -> str:
        cosines = graph.op("Gemm", vector, graph.op("Cast", self.landmarks, to=FLOAT), transB=1)
        similarities = graph.op("Exp", graph.op("Mul", graph.op("Sub", cosines, 1.0), float(self.kernel.sharpness)))
        return graph.op("Add", graph.op("MatMul", similarities, self.coefficients), self.correction.bias)


def fit_head(
    features: Features,
    labels: Labels,
    *,
    views: Sequence[View] = (),
    weak: int = 0,
    seed: int = 0,
    test_all: bool = False,
) -> Head:
    """Choose the views and the kernel on a sample, then solve on all the pictures.

    A large set gets held-out scores for a fifth of its pictures, unless `test_all`. The first `weak` backbones
    start with less weight, so that they don't dilute the others in a set that is too small to show it.
    """
    sample = at_most(SEARCH_PICTURES, len(labels.values), seed)
    embedding, kernel, of_sample = _search(features, views or views_of(features, sample), sample, labels[sample], weak)
    head = solve_head(embedding, kernel, features, labels, seed=seed, test_all=test_all)
    if len(labels.values) > MOST_SOLVED_EXACTLY:
        head.cluster_held_out[sample] = of_sample
    return head


def solve_head(
    embedding: Embedding,
    kernel: Kernel,
    features: Features,
    labels: Labels,
    aims: Floats | None = None,
    *,
    seed: int = 0,
    test_all: bool = False,
) -> Head:
    """With `aims`, the coefficients are fitted to those. Held-out scores always come from the labels alone."""
    count, classes = labels.targets.shape
    targets = labels.targets if aims is None else np.hstack([labels.targets, aims])
    if count <= MOST_SOLVED_EXACTLY:
        rows = np.arange(count)
        landmarks = embedding.of(features, rows)
        coefficients, (held_out, by_cluster) = _solve(kernel, landmarks @ landmarks.T, targets, labels)
    else:
        rows = sample_for_familiarity(labels.strata, _LANDMARKS)
        landmarks = embedding.of(features, rows).astype(np.float16).astype(np.float32)
        group_of = np.unique(labels.groups, return_inverse=True)[1]
        fold_of = np.random.default_rng(seed).permutation(group_of.max() + 1)[group_of] % _FOLDS
        folds = [np.flatnonzero(fold_of == fold) for fold in range(_FOLDS if test_all else 1)]
        coefficients, held_out = solve_on_landmarks(
            kernel, lambda at: embedding.of(features, at), landmarks, targets, folds
        )
        held_out[~labels.testable(fold_of)] = np.nan
        by_cluster = np.full_like(held_out, np.nan)
    correction = labels.task.fit_correction(held_out[:, :classes], labels.values)
    held_out, by_cluster = (correction.of(scores[:, :classes]) for scores in (held_out, by_cluster))
    coefficients = coefficients[:, -classes:] * correction.scale
    return Head(embedding, kernel, landmarks.astype(np.float16), rows, coefficients, correction, held_out, by_cluster)


def multiply_adds(count: int, width: int) -> float:
    """About how much arithmetic `fit_head` does for one backbone, counting a double-precision step as two."""
    sample, solved = min(count, SEARCH_PICTURES), min(count, MOST_SOLVED_EXACTLY)
    searching = sample**2 * (width + sample * (len(_KERNELS) + 2 * len(_WEIGHTS)))
    return searching + solved**2 * (width + solved) + (count - solved) * _LANDMARKS * 2 * (width + _LANDMARKS)


def _solve(kernel: Kernel, cosines: Floats, targets: Floats, labels: Labels) -> tuple[Floats, list[Floats]]:
    coefficients, held_out = solve_exactly(kernel, cosines, targets, (labels.groups, labels.clusters))
    for scores, groups in zip(held_out, (labels.groups, labels.clusters), strict=True):
        scores[~labels.testable(groups)] = np.nan
    return coefficients, held_out


def _search(
    features: Features, views: Sequence[View], sample: Indices, labels: Labels, weak: int
) -> tuple[Embedding, Kernel, Floats]:
    """Try other kernels, then other weights for each backbone and each view, keeping each clear gain.

    A choice is judged both on pictures like those fitted, and on clusters that were held out whole.
    """
    cosines = np.stack([(vectors := view.of(features, sample)) @ vectors.T for view in views])
    weights = np.array([(view.name != "layout") / (4 if view.backbone < weak else 1) for view in views], np.float32)
    best, kernel, by_cluster = np.inf, _KERNELS[0], labels.targets
    luck = _LUCKY_NATS / len(np.unique(labels.groups))

    def attempt(other_weights: Floats, other_kernel: Kernel) -> None:
        nonlocal best, weights, kernel, by_cluster
        if other_weights.any():
            mixed = np.einsum("v,vij->ij", other_weights / other_weights.sum(), cosines)
            held_out = _solve(other_kernel, mixed, labels.targets, labels)[1]
            held_out = list(map(labels.task.fit_correction(held_out[0], labels.values).of, held_out))
            if (loss := labels.loss(*held_out)) < min(best * (1 - _CLEAR_GAIN), best - luck):
                best, weights, kernel, by_cluster = loss, other_weights, other_kernel, held_out[1]

    for other in _KERNELS:
        attempt(weights, other)
    owners = np.array([view.backbone for view in views])
    for backbone in range(len(features)) if len(features) > 1 else ():
        for scaled in [np.where(owners == backbone, weights * factor, weights) for factor in (0, 0.25)]:
            attempt(scaled, kernel)
    for at, main in enumerate(np.searchsorted(owners, owners)):
        for weight in [each * weights[main] for each in _WEIGHTS if at != main and each * weights[main] != weights[at]]:
            attempt(np.where(np.arange(len(views)) == at, weight, weights), kernel)
    shares = [(view, float(weight / weights.sum())) for view, weight in zip(views, weights, strict=True) if weight]
    return Embedding(shares), kernel, by_cluster
