"""Kernel ridge regression on unit vectors, which also scores each picture as if it had been left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, cho_solve, lapack

from visionkit.base.threads import chunks
from visionkit.heads.embedding import Floats, Indices

_CHUNK = 2048


@dataclass(frozen=True)
class Kernel:
    sharpness: float
    ridge: float

    def of(self, cosines: Floats) -> Floats:
        """Turn cosines into similarities, in place."""
        cosines -= 1
        cosines *= self.sharpness
        return np.exp(cosines, out=cosines)


def solve_exactly(
    kernel: Kernel, cosines: Floats, targets: Floats, groupings: Sequence[NDArray[Any]]
) -> tuple[Floats, list[Floats]]:
    """The coefficients, and for each grouping the scores of fits without each picture's group. Overwrites `cosines`.

    With A the inverse of the ridged kernel matrix, a fit without group g misses g's targets by
    `inv(A[g, g]) @ coefficients[g]`, so one factorisation stands for every refit.
    """
    matrix = kernel.of(cosines)
    matrix[np.diag_indices_from(matrix)] += kernel.ridge
    factor, _ = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
    root, _ = lapack.strtri(factor, lower=True, overwrite_c=True)  # A = root.T @ root
    coefficients = blas.strmm(1, root, blas.strmm(1, root, targets, lower=True), lower=True, trans_a=True)
    alone = targets - coefficients / np.einsum("ij,ij->j", root, root)[:, None]
    held_out = [alone.copy() for _ in groupings]
    for scores, groups in zip(held_out, groupings, strict=True):
        numbers, sizes = np.unique(groups, return_counts=True)
        for number in numbers[sizes > 1]:
            members = np.flatnonzero(groups == number)
            # SciPy's routines throughout: NumPy's have threads of their own, and the two would wait on each other.
            block = blas.dsyrk(1, root[members[0] :, members].astype(np.float64, order="F"), trans=1)
            scores[members] = targets[members] - lapack.dposv(block, coefficients[members], overwrite_a=True)[1]
    return coefficients, held_out


def solve_on_landmarks(
    kernel: Kernel,
    vectors_of: Callable[[Indices], Floats],
    landmarks: Floats,
    targets: Floats,
    folds: list[NDArray[np.intp]],
) -> tuple[Floats, Floats]:
    """The same for large sets, in linear time: every picture is fitted, but only some are landmarks.

    The pictures of each fold are scored by a fit without that fold. Those in no fold score NaN.
    """

    def similarities(indices: Indices) -> Floats:
        return kernel.of(vectors_of(indices) @ landmarks.T)

    def add(matrix: NDArray[Any], right: NDArray[Any], indices: Indices, sign: int) -> None:
        for chunk in chunks(map(int, indices), _CHUNK):
            rows = similarities(chunk).astype(np.float64)
            blas.dsyrk(sign, rows.T, beta=1, c=matrix, lower=True, overwrite_c=True)
            right += sign * rows.T @ targets[chunk]

    def solved(matrix: NDArray[Any], right: NDArray[Any]) -> Floats:
        factor, _ = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        return np.asarray(cho_solve((factor, True), right, check_finite=False), np.float32)

    matrix = np.asfortranarray(kernel.of(landmarks @ landmarks.T).T * kernel.ridge, np.float64)
    matrix[np.diag_indices_from(matrix)] += 1e-3  # Landmarks may be copies of each other.
    right = np.zeros((len(landmarks), targets.shape[1]))
    add(matrix, right, range(len(targets)), 1)
    scores = np.full_like(targets, np.nan)
    for fold in folds:
        without = matrix.copy(order="F"), right.copy()
        add(*without, fold, -1)
        coefficients = solved(*without)
        for chunk in chunks(fold, _CHUNK):
            scores[chunk] = similarities(chunk) @ coefficients
    return solved(matrix, right), scores
