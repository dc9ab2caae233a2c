"""Solve saved heads again, on their landmarks and the vectors of new pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.threads import chunks
from visionkit.core.policy import POLICY
from visionkit.heads.cascade import Cascade, margin_threshold
from visionkit.heads.clusters import scene_clusters
from visionkit.heads.embedding import Embedding, Features, Floats, View
from visionkit.heads.kernel import Head, Labels, fit_head, solve_head
from visionkit.heads.saved import Saved, SavedHead

_VECTOR = "vector/0"
_UNCHANGED = View(0, "vector", [_VECTOR], np.zeros(1, "f"), np.ones(1, "f"))
# A copy's vector differs a little, since quantised layers see the whole batch and a file may be saved again.
_SAME_PICTURE = 0.9
# What storing the landmarks in half precision can do to a target.
_ROUNDING = 0.05
_CHUNK = 1024


@dataclass(frozen=True)
class Added:
    """The labels and the held-out scores have a row for each old picture, and then for each new one."""

    labels: Labels
    head: Head
    rows: NDArray[np.intp]
    """The pictures that `head` was fitted on, and that `features` has."""
    features: Features
    cascade: Cascade | None
    held_out: Floats
    cluster_held_out: Floats


def with_pictures(
    saved: Saved,
    vectors: Sequence[Floats],
    classes: int,
    values: NDArray[Any],
    groups: NDArray[Any],
    given_again: NDArray[np.bool_],
    seed: int = 0,
) -> Added:
    """`vectors` are the new pictures', for each head. One that is `given_again` replaces its old self."""
    task = saved.labels.task
    clusters = scene_clusters([{_VECTOR: vectors[0]}], task.strata(values), groups)
    labels, row_of = _joined(saved, Labels(task, classes, values, groups, clusters), vectors[0], given_again)
    head, rows, features = _solved(saved.heads[0], vectors[0], labels, row_of, seed)
    held_out, by_cluster = np.full((2, *labels.targets.shape), np.nan, np.float32)
    held_out[rows], by_cluster[rows] = head.held_out, head.cluster_held_out
    if not saved.cascade:
        return Added(labels, head, rows, features, None, held_out, by_cluster)
    strong, chosen, _ = _solved(saved.heads[1], vectors[1], labels, row_of, seed)
    # The cheap head may be sure and wrong about the new pictures, and then it must be doubted more.
    threshold, share = saved.cascade
    threshold = max(threshold, margin_threshold(head, labels[rows], POLICY.errors_caught, POLICY.least_doubted))
    if (task.margins(head.held_out) < threshold).mean() > POLICY.most_doubted:
        threshold = np.inf
    cascade = Cascade(strong, chosen, threshold, share)
    held_out = cascade.held_out(held_out, strong.held_out, task)
    by_cluster = cascade.held_out(by_cluster, strong.cluster_held_out, task)
    return Added(labels, head, rows, features, cascade, held_out, by_cluster)


def _joined(
    saved: Saved, new: Labels, vectors: Floats, given_again: NDArray[np.bool_]
) -> tuple[Labels, NDArray[np.intp]]:
    """The labels of the old pictures and then of the new, and each old picture's row in them, or -1."""
    old, first, task = saved.labels, saved.heads[0], new.task
    old_values = task.encode([np.flatnonzero(row).tolist() for row in old.targets], new.classes)
    groups = np.r_[old.groups, new.groups + max(0, old.groups.max() + 1)]
    clusters = np.r_[old.clusters, new.clusters + old.clusters.max() + 1]
    kept, landmarks = np.ones(len(old_values), bool), first.landmarks.T.astype(np.float32)
    for part in chunks(np.flatnonzero(given_again), _CHUNK):
        for at, cosines in zip(part, vectors[part] @ landmarks, strict=True):
            if cosines.max() > _SAME_PICTURE:
                twins = first.pictures[cosines > cosines.max() - 1e-3]
                kept[twins] = False
                for numbers in (groups, clusters):
                    numbers[numbers == numbers[twins[0]]] = numbers[len(kept) + at]
    labels = Labels(task, new.classes, np.concatenate([old_values, new.values]), groups, clusters)
    return labels[np.flatnonzero(np.r_[kept, np.ones(len(vectors))])], np.where(kept, kept.cumsum() - 1, -1)


def _solved(
    saved: SavedHead, vectors: Floats, labels: Labels, row_of: NDArray[np.intp], seed: int
) -> tuple[Head, NDArray[np.intp], Features]:
    """The new head, the rows of its pictures in `labels`, and their features."""
    stay = row_of[saved.pictures] >= 0
    rows = np.r_[row_of[saved.pictures[stay]], np.arange(len(labels.values))[-len(vectors) :]]
    features, labels = [{_VECTOR: np.vstack([saved.landmarks[stay], vectors.astype(np.float16)])}], labels[rows]
    aims = labels.targets.copy()
    aims[: stay.sum(), : saved.aims.shape[1]] = saved.aims[stay]
    if np.abs(aims - labels.targets).max() < _ROUNDING:
        return fit_head(features, labels, views=[_UNCHANGED], seed=seed, test_all=True), rows, features
    # The aims carry the pictures of a large set that are not landmarks, but only under the same kernel.
    embedding = Embedding([(_UNCHANGED, 1.0)])
    return solve_head(embedding, saved.kernel, features, labels, aims, seed=seed, test_all=True), rows, features
