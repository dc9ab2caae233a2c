"""The classifier on frozen features. It is solved, not trained, and no picture is lost to validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.vectors import at_most
from visionkit.core.task import SINGLE_LABEL
from visionkit.data.reading import DecodedImages
from visionkit.data.rows import Indices, Rows
from visionkit.data.splits import fold_indices
from visionkit.heads.embedding import Embedding, Floats, views_of
from visionkit.heads.ridge import Kernel, solve_exactly, solve_on_landmarks
from visionkit.runtime.graph import FLOAT, Graph

MOST_SOLVED_EXACTLY = 6000
_LANDMARKS = 4096
_FOLDS = 5
_SEARCH_PICTURES = 1200
_KERNELS = (Kernel(1, 0.03), Kernel(0.5, 0.005), Kernel(2, 0.2), Kernel(1, 1))
_VIEW_WEIGHTS = (0, 1, 4)
# A change must lower the held-out loss by this share, so that luck doesn't choose.
_CLEAR_GAIN = 0.015


@dataclass(frozen=True)
class Head:
    """A picture's scores are its similarities to the anchors, times the coefficients."""

    embedding: Embedding
    kernel: Kernel
    landmarks: NDArray[np.float16]
    coefficients: Floats
    tested: NDArray[np.intp]
    """The training pictures that have `held_out` scores."""
    held_out: Floats
    """Their scores from fits without them, their copies and their group."""

    def scores(self, features: Sequence[Rows], indices: Indices) -> Floats:
        return self.kernel.of(self.embedding.of(features, indices) @ self.landmarks.T.astype("f")) @ self.coefficients

    def add_to(self, graph: Graph, vector: str) -> str:
        cosines = graph.op("Gemm", vector, graph.op("Cast", self.landmarks, to=FLOAT), transB=1)
        similarities = graph.op("Exp", graph.op("Mul", graph.op("Sub", cosines, 1.0), float(self.kernel.sharpness)))
        return graph.op("MatMul", similarities, self.coefficients)


def fit_head(features: Sequence[Rows], pictures: DecodedImages, *, seed: int = 0, test_all: bool = False) -> Head:
    """Choose the views and the kernel on a sample, then solve on all the pictures.

    A large set gets held-out scores for a fifth of its pictures, unless `test_all`.
    """
    labels, groups, count = pictures.dataset.labels, pictures.groups, len(pictures)
    targets = np.eye(len(pictures.dataset.classes), dtype=np.float32)[labels]
    targets -= 1 / targets.shape[1]
    sample = at_most(_SEARCH_PICTURES, count, seed)
    embedding, kernel = _search(features, sample, targets[sample], groups[sample])
    if count <= MOST_SOLVED_EXACTLY:
        landmarks = embedding.of(features, range(count))
        coefficients, scores = solve_exactly(kernel, landmarks @ landmarks.T, targets, groups)
    else:
        landmarks = embedding.of(features, at_most(_LANDMARKS, count, seed)).astype(np.float16).astype(np.float32)
        fold_of = fold_indices(labels, groups, pictures.digests, _FOLDS, seed)
        folds = [np.flatnonzero(fold_of == fold) for fold in range(_FOLDS if test_all else 1)]
        coefficients, scores = solve_on_landmarks(
            kernel, lambda at: embedding.of(features, at), landmarks, targets, folds
        )
    tested = np.flatnonzero(_testable(labels, groups) & ~np.isnan(scores[:, 0]))
    return Head(embedding, kernel, landmarks.astype(np.float16), coefficients, tested, scores[tested])


def _testable(labels: NDArray[Any], groups: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether a picture's class is still there once its group is left out."""
    groups_per_class = np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])
    return np.asarray(groups_per_class[labels] > 1)


def _search(
    features: Sequence[Rows], sample: Indices, targets: Floats, groups: NDArray[Any]
) -> tuple[Embedding, Kernel]:
    """Try other kernels, then other weights for each view but the first, keeping each clear gain."""
    views = views_of(features, sample)
    cosines = np.stack([(vectors := view.of(features, sample)) @ vectors.T for view in views])
    labels = targets.argmax(axis=1)
    testable = _testable(labels, groups)

    def loss(weights: list[int], kernel: Kernel) -> float:
        if not testable.any():
            return 0.0
        mixed = np.einsum("v,vij->ij", np.array(weights, np.float32) / sum(weights), cosines)
        scores = solve_exactly(kernel, mixed, targets, groups)[1]
        return float(SINGLE_LABEL.calibrated_losses(scores[testable], labels[testable]).mean())

    weights, kernel = [int(view.name != "layout") for view in views], _KERNELS[0]
    best = loss(weights, kernel)
    for other_kernel in _KERNELS[1:]:
        if (tried := loss(weights, other_kernel)) < best * (1 - _CLEAR_GAIN):
            best, kernel = tried, other_kernel
    for at in range(1, len(views)):
        for weight in [each for each in _VIEW_WEIGHTS if each != weights[at]]:
            other_weights = [*weights[:at], weight, *weights[at + 1 :]]
            if (tried := loss(other_weights, kernel)) < best * (1 - _CLEAR_GAIN):
                best, weights = tried, other_weights
    shares = [(view, weight / sum(weights)) for view, weight in zip(views, weights, strict=True) if weight]
    return Embedding(shares), kernel
