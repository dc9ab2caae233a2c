import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionkit.base.vectors import unit_length
from visionkit.core.calibration import fit_temperature, softmax
from visionkit.heads.ridge import Kernel, solve_exactly, solve_on_landmarks

KERNEL = Kernel(1, 0.1)


def problem(count, seed):
    rng = np.random.default_rng(seed)
    return unit_length(rng.normal(size=(count, 6))), rng.normal(size=(count, 3)).astype("f")


def refitted(vectors, targets, left_out):
    similar = np.exp(vectors @ vectors.T - 1)
    kept = similar[~left_out][:, ~left_out]
    return similar[left_out][:, ~left_out] @ np.linalg.solve(kept + 0.1 * np.eye(len(kept)), targets[~left_out])


@given(st.lists(st.integers(0, 8), min_size=2, max_size=20), st.integers(0, 99))
def test_held_out_scores_are_those_of_a_fit_without_the_group(groups, seed):
    groups = np.array(groups)
    vectors, targets = problem(len(groups), seed)
    _, [scores] = solve_exactly(KERNEL, vectors @ vectors.T, targets, [groups])
    for group in set(groups):
        assert np.allclose(scores[groups == group], refitted(vectors, targets, groups == group), atol=1e-3)


def test_with_every_picture_a_landmark_the_large_solver_is_the_exact_one():
    vectors, targets = problem(30, 0)
    fold = np.arange(30) < 6
    _, scores = solve_on_landmarks(KERNEL, lambda at: vectors[at], vectors, targets, [np.flatnonzero(fold)])
    assert np.allclose(scores[fold], refitted(vectors, targets, fold), atol=0.1)
    assert np.isnan(scores[~fold]).all()


@pytest.mark.parametrize("temperature", [0.1, 1, 4])
def test_calibration_finds_the_temperature_that_made_the_labels(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 5))
    labels = (softmax(logits).cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.06)


def test_a_few_right_answers_do_not_license_certainty():
    logits = np.array([[1.0, 0.0]] * 8)
    assert softmax(logits / fit_temperature(logits, np.zeros(8, int)))[0, 0] == pytest.approx(0.9, abs=0.01)
